//! What a PE does and holds must not grow with the job, or only as its logarithm.

use oxshmem_tests::{Layout, process};
use shmem::{Cmp, Signal};
use std::alloc::{self, GlobalAlloc, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Passes a token round a ring and reduces. Returns the most launcher calls and sockets of any PE.
fn costs(n_pes: usize, node_size: usize) -> Option<[usize; 2]> {
    let outcome = Layout::Tcp(node_size).job(n_pes).outcome(|world| {
        let (me, token, arrived) = (world.my_pe(), world.alloc::<usize>(1)?, world.alloc::<u64>(1)?);
        let receive = || (world.wait_until(arrived.at(0), Cmp::Eq, 1), token.at(0).read()).1;
        let sum = if me == 0 { 0 } else { receive() + me };
        world.put_signal(&token, &[sum], arrived.at(0), Signal::Set(1), (me + 1) % n_pes);
        assert_eq!(receive(), if me == 0 { n_pes * (n_pes - 1) / 2 } else { me * (me - 1) / 2 });
        assert_eq!(world.sum(me), n_pes * (n_pes - 1) / 2);
        Layout::assert_in_force(world);

        let sockets = process::descriptors().iter().filter(|what| what.starts_with("socket:")).count();
        let most = [shmem::raw::context("test").fabric().pmi_calls(), sockets].map(|mine| world.max(mine));
        println!("costs {} {}", most[0], most[1]);
        Ok(())
    })?;
    assert_eq!((outcome.status, outcome.stdout.matches("costs ").count()), (0, n_pes), "{outcome}");
    let (calls, sockets) =
        outcome.stdout.lines().find_map(|line| line.strip_prefix("costs ")?.split_once(' '))?;
    println!("{n_pes} PEs: {calls} launcher calls, {sockets} sockets");
    Some([calls, sockets].map(|number| number.parse().unwrap()))
}

#[test]
fn launcher_calls_are_constant_and_connections_logarithmic() {
    let costs = [costs(4, 2), costs(128, 8), costs(128, 1)];
    let [[few_calls, few_sockets], by_eights, all_apart] = costs.map(Option::unwrap);
    for [calls, sockets] in [by_eights, all_apart] {
        assert!(calls == few_calls && calls > 0, "{costs:?}");
        // Each doubling of the job may add a peer in each direction, and one in the control tree.
        assert!(sockets <= few_sockets + 3 * (128_usize / 4).ilog2() as usize, "{costs:?}");
    }
}

/// Counts the bytes that this process has allocated.
struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATED: Counting = Counting(AtomicUsize::new(0));

// SAFETY: it only passes the calls on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: alloc::Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The bytes that a PE holds after init. A peer's first message may have come already, so they are those
/// of the PE that holds least.
fn bytes_after_init(n_pes: usize) -> Option<usize> {
    let outcome = Layout::Tcp(8).job(n_pes).outcome(|world| {
        println!("bytes {}", world.min(ALLOCATED.0.load(Relaxed)));
        Ok(())
    })?;
    assert_eq!(outcome.status, 0, "{outcome}");
    outcome.stdout.lines().find_map(|line| line.strip_prefix("bytes ")?.parse().ok())
}

#[test]
fn tables_for_a_hundred_thousand_pes_would_fit_in_16_mib() {
    let [small, large] = [32, 128].map(bytes_after_init).map(Option::unwrap);
    let each = (large - small).div_ceil(128 - 32);
    println!("{large} bytes at 128 PEs, and {each} for each further PE");
    assert!(each > 0 && large + 100_000 * each < 16 << 20);
}
