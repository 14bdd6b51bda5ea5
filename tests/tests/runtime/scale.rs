//! What a PE does and holds must not grow with the job, or only as its logarithm.

use oxshmem_tests::{Layout, process};
use shmem::{Cmp, Signal};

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
        Ok(println!("costs {} {}", most[0], most[1]))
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
