//! Each mistake gives one message, with the value, the limit and the remedy.

use crate::assert_says;
use oxshmem_tests::Layout;
use shmem::testing::Job;
use shmem::{Signal, SymArray, World, op};

/// A call on an array of ten, and what its message must hold.
type Mistake = (fn(&World, &SymArray<u64>), &'static str);

/// PE 1 makes each mistake while PE 0 waits. The message must point at this file.
fn check(layout: Layout, mistakes: &[Mistake]) {
    for (mistake, message) in mistakes {
        let outcome = layout.job(2).env("RUST_BACKTRACE", "0").outcome(|world| {
            let array = world.alloc(10)?;
            if world.my_pe() == 1 {
                mistake(world, &array);
            }
            world.barrier_all();
            Ok(())
        });
        assert_says(outcome.as_ref(), 101, &["PE 1 on ", file!(), message]);
    }
}

#[test]
fn a_bad_pe() {
    const MISTAKES: &[Mistake] = &[
        (|w, a| w.p(a.at(0), 1, 2), "p: PE 2 is out of range; use a PE from 0 to 1"),
        (|w, a| _ = w.g(a.at(0), 7), "g: PE 7 is out of range; use a PE from 0 to 1"),
        (|w, a| w.put(a.slice(..0), &[], 2), "put: PE 2 is out of range"),
        (|w, a| w.get(&mut [0; 10], a, 1 << 30), "get: PE 1073741824 is out of range"),
        (|w, a| w.iput(a, &[1, 2], 2, 1, 2, 2), "put: PE 2 is out of range"),
        (|w, a| w.put_signal(a.at(0), &[1], a.at(1), Signal::Set(1), 2), "put_signal: PE 2 is out of range"),
        (|w, a| w.batch(|| w.atomic_inc(a.at(0), 2)), "atomic_inc: PE 2 is out of range"),
        (|w, a| _ = w.with_private(|c| c.atomic_fetch(a.at(0), 2)), "atomic_fetch: PE 2 is out of range"),
        (|w, _| w.pe_quiet(&[0, 2]), "pe_quiet: PE 2 is out of range"),
        (|w, a| w.broadcast_in_place(a, 2), "broadcast: root 2 is out of range; use a PE from 0 to 1"),
    ];
    check(Layout::Inherited, MISTAKES);
    check(Layout::Tcp(1), MISTAKES);
    check(
        Layout::Tcp(1),
        &[(|w, a| w.shared().p(a.at(0), 1, 1), "PE 1 is out of range; use a PE from 0 to 0")],
    );
}

#[test]
fn a_bad_index_or_length() {
    const MISTAKES: &[Mistake] = &[
        (|_, a| _ = a.at(10), "index 10 is out of bounds for 10 symmetric elements; use one below 10"),
        (|_, a| _ = a.slice(4..11), "4..11 is out of bounds for 10 symmetric elements; use one within 0..10"),
        (|_, a| _ = a.slice(..=usize::MAX), "is out of bounds for 10 symmetric elements"),
        (|w, a| w.put(a, &[0; 11], 0), "put: dest has 10 elements, but the source calls for 11; slice them"),
        (|w, a| w.get(&mut [0; 3], a, 0), "get: dest has 3 elements, but the source calls for 10"),
        (
            |w, a| w.iput(a, &[0; 3], 5, 1, 3, 0),
            "at stride 5 run past the 10 elements of dest; pass a longer",
        ),
        (|w, a| w.iget(&mut [0; 3], a, 1, 0, 3, 0), "strides of 1 (dest) and 0 (source) are not valid"),
        (|w, a| w.fcollect(a, &[0; 4]), "fcollect: dest has 10 elements, but the source calls for 8"),
        (
            |w, a| w.alltoall(a.slice(..3), &[0; 3]),
            "3 elements do not divide among 2 PEs; pass a multiple of 2",
        ),
        (|w, a| w.reduce(op::Sum, a.slice(1..), a.slice(..9)), "make them equal or disjoint"),
    ];
    check(Layout::Inherited, MISTAKES);
}

/// Each product wraps round to a small number of bytes, which must not become a short transfer.
#[test]
fn a_size_that_overflows() {
    const WRAPS: usize = usize::MAX / 8 + 2;
    const MISTAKES: &[Mistake] = &[
        (|w, a| w.iput(a, &[0; 10], 1, 1, WRAPS, 0), "strided put: "),
        (|w, a| w.iput(a, &[0; 10], WRAPS, 1, 2, 0), "the whole must fit in memory"),
        (|w, a| w.ibget(&mut [0; 10], a, WRAPS, WRAPS, WRAPS, 1, 0), "strided get: "),
        (|w, a| w.alltoalls(a, &[0; 10], 1, 1, usize::MAX / 2 + 2), "alltoalls: "),
    ];
    check(Layout::Inherited, MISTAKES);
}

#[test]
fn a_bad_variable() {
    for (name, value, remedy) in [
        ("SHMEM_SYMMETRIC_SIZE", "lots", "use a number of bytes"),
        ("SMA_SYMMETRIC_SIZE", "-1g", "use a number of bytes"),
        ("SHMEM_NETWORK", "ethernet", "use auto, verbs or tcp"),
        ("SHMEM_NODE_SIZE", "0", "use a whole number from 1"),
        ("SHMEM_LINK_TIMEOUT", "86401", "from 1 to 86400"),
    ] {
        let outcome = Job::new(3).env(name, value).outcome(|_| Ok(()));
        assert_says(outcome.as_ref(), 1, &[&format!("{name}={value:?} is not valid"), remedy]);
    }
}

#[test]
fn variables_may_have_any_case_and_spaces_round_them() {
    let job = Job::new(2).env("SHMEM_NETWORK", " TCP\r\n").env("SHMEM_NODE_SIZE", "1 ");
    job.env("SHMEM_SYMMETRIC_SIZE", " 0.5G ").run(|world| {
        Layout::assert_in_force(world);
        assert_eq!(shmem::raw::context("test").fabric().layout().heap, 512 << 20);
        Ok(())
    });
}

#[test]
fn an_exhausted_heap() {
    for job in Layout::jobs(3) {
        let outcome = job.env("SHMEM_SYMMETRIC_SIZE", "8m").outcome(|world| {
            // The whole heap can be had, and then had again.
            drop(world.alloc::<u8>(8 << 20)?);
            let _kept = world.alloc::<u8>(6 << 20)?;
            world.alloc::<u8>(3 << 20).map(drop)
        });
        let parts = ["no room for 3 MiB", "limit is 8 MiB", "6 MiB in use", "Set SHMEM_SYMMETRIC_SIZE"];
        assert_says(outcome.as_ref(), 1, &parts);
    }
}

/// The last PE's window lies past 2 GiB in the node's file, also on a 32-bit host.
#[test]
fn a_heap_too_large_for_the_address_space_gives_the_largest_that_fits() {
    let wanted = if usize::BITS == 32 { "3 GiB" } else { "1000000 TiB" };
    let refused = Job::new(4).env("SHMEM_SYMMETRIC_SIZE", &wanted.replace(' ', "")).outcome(|_| Ok(()));
    assert_says(refused.as_ref(), 1, &[&format!("a heap of {wanted}"), "Lower SHMEM_SYMMETRIC_SIZE"]);

    let largest = refused.map_or(String::new(), |refused| {
        let (_, rest) = refused.stderr.split_once("the largest that fits is ").unwrap();
        rest.split('.').next().unwrap().replace(' ', "")
    });
    Job::new(4).env("SHMEM_SYMMETRIC_SIZE", &largest).run(|world| {
        let (heap, next) = (shmem::raw::context("test").fabric().layout().heap, (world.my_pe() + 1) % 4);
        assert!(heap >= 256 << 20, "{heap}");
        for value in [1, 2] {
            let array = world.alloc::<u64>(heap / 8)?;
            assert_eq!(world.atomic_swap(array.at(array.len() - 1), value, next), 0);
            world.sync();
            assert_eq!(array.at(array.len() - 1).read(), value);
        }
        Ok(())
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn splits_that_differ_only_above_32_bits_do_not_match() {
    for (start, stride) in [(1 << 32, 0), (0, 1 << 32)] {
        let outcome = Job::new(2).outcome(|world| {
            let pe = world.my_pe();
            drop(world.split_strided(start * pe, 1 + stride * pe as isize, 2));
            Ok(())
        });
        assert_says(outcome.as_ref(), 1, &["does not match", "a team split"]);
    }
}
