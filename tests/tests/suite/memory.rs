//! Allocating, lending, resizing and reclaiming arrays.

use crate::neighbours;
use oxshmem_tests::{assert_same, noise};
use shmem::{Error, Pod, Result, SymArray, World};

checks![
    arrays_are_zeroed_aligned_and_apart,
    a_loan_follows_every_put_and_precedes_every_get,
    resizing_keeps_what_fits_and_zeroes_the_rest,
    an_array_is_reused_only_when_every_pe_has_dropped_it,
    a_failed_allocation_changes_nothing,
    a_nested_init_shares_the_job,
    a_forked_child_writes_only_its_own_copy,
];

fn address<T: Pod>(world: &World, array: &SymArray<T>) -> usize {
    world.ptr(array, world.my_pe()).unwrap().addr()
}

/// Arrays of random sizes come and go, and each live one keeps what its neighbour put in it.
fn arrays_are_zeroed_aligned_and_apart(world: &World) -> Result<()> {
    let (me, (next, previous)) = (world.my_pe(), neighbours(world));
    let (mut rng, mut live) = (fastrand::Rng::with_seed(6), Vec::new());
    for step in 0..24 {
        let (len, align) = (rng.usize(..1 << (step % 8 * 2)), 1 << rng.u32(..=21));
        let array = world.alloc_aligned::<u16>(len, align)?;
        assert_eq!((array.len(), array.is_empty(), address(world, &array) % align), (len, len == 0, 0));
        assert_same(&array.to_vec(), &vec![0; len], step);
        world.sync();
        world.put(&array, &noise::<u16>(step + me, len), next);
        live.push((step, array));
        if rng.bool() {
            live.swap_remove(rng.usize(..live.len()));
        }
    }
    world.barrier_all();
    for (step, array) in live {
        assert_same(&array.to_vec(), &noise(step + previous, array.len()), step);
    }
    Ok(())
}

fn a_loan_follows_every_put_and_precedes_every_get(world: &World) -> Result<()> {
    let (mut array, me, (next, previous)) = (world.alloc::<u32>(30_000)?, world.my_pe(), neighbours(world));
    let mut back = vec![0; array.len()];
    for round in [10, 20, 30] {
        world.put(&array, &noise::<u32>(round + me, back.len()), next);
        let len = world.lend(&mut array, |mine| {
            assert_same(mine, &noise(round + previous, mine.len()), round);
            mine.rotate_left(1);
            mine.len()
        });
        world.get(&mut back, &array, next);
        back.rotate_right(1);
        assert_same(&back, &noise(round + me, len), round);
    }
    Ok(())
}

fn resizing_keeps_what_fits_and_zeroes_the_rest(world: &World) -> Result<()> {
    let (mut array, me, (next, previous)) = (world.alloc::<u64>(0)?, world.my_pe(), neighbours(world));
    for len in [5, 40_000, 3, 0] {
        let mut expected = noise::<u64>(previous, array.len());
        expected.resize(len, 0);
        world.put(&array, &noise::<u64>(me, array.len()), next);
        world.realloc(&mut array, len)?;
        assert_same(&array.to_vec(), &expected, len);
        world.sync();
    }
    Ok(())
}

fn an_array_is_reused_only_when_every_pe_has_dropped_it(world: &World) -> Result<()> {
    const LEN: usize = 50_000;
    for keeper in [0, world.n_pes() - 1] {
        let first = world.alloc::<u8>(LEN)?;
        let place = address(world, &first);
        let kept = (world.my_pe() == keeper).then_some(first);
        let second = world.alloc::<u8>(LEN)?;
        assert_ne!(address(world, &second), place);
        // These puts are still under way when the last handle goes.
        kept.inspect(|first| (0..world.n_pes()).for_each(|pe| world.put(first, &vec![9; LEN], pe)));
        let third = world.alloc::<u8>(LEN)?;
        assert_eq!(address(world, &third), place);
        world.barrier_all();
        assert_same(&[second.to_vec(), third.to_vec()].concat(), &vec![0; 2 * LEN], keeper);
    }

    // More arrays than one vote covers.
    let many = (0..66).map(|_| world.alloc::<u8>(1)).collect::<Result<Vec<_>>>()?;
    let places = Vec::from_iter(many.iter().map(|array| address(world, array)));
    drop(many);
    assert!(places.contains(&address(world, &world.alloc::<u8>(1)?)));
    Ok(())
}

fn a_failed_allocation_changes_nothing(world: &World) -> Result<()> {
    let mut array = world.alloc::<u64>(2)?;
    array.copy_from(&[3, 4]);
    // The size of the second wraps round to 8 bytes.
    for len in [usize::MAX / 16, usize::MAX / 8 + 2, usize::MAX] {
        assert!(matches!(world.alloc::<u64>(len), Err(Error::HeapExhausted { .. })), "{len}");
    }
    assert!(matches!(world.realloc(&mut array, usize::MAX / 16), Err(Error::HeapExhausted { .. })));
    for align in [0, 24, 1 << 30] {
        assert!(matches!(world.alloc_aligned::<u8>(1, align), Err(Error::Alignment(bad)) if bad == align));
    }
    assert_eq!((array.to_vec(), world.alloc::<u64>(1)?.to_vec()), (vec![3, 4], vec![0]));
    Ok(())
}

fn a_nested_init_shares_the_job(world: &World) -> Result<()> {
    let (array, me, (next, previous)) = (world.alloc::<usize>(1)?, world.my_pe(), neighbours(world));
    shmem::run(|inner| {
        assert_eq!((inner.my_pe(), inner.sum(1), inner.alloc::<u8>(3)?.len()), (me, world.n_pes(), 3));
        inner.p(array.at(0), me + 1, next);
        Ok(())
    })?;
    assert_eq!((array.at(0).read(), world.sum(1)), (previous + 1, world.n_pes()));
    Ok(())
}

fn a_forked_child_writes_only_its_own_copy(world: &World) -> Result<()> {
    let (array, me, (next, previous)) = (world.alloc::<usize>(2)?, world.my_pe(), neighbours(world));
    array.at(0).write(7);
    let mut status = -1;
    // SAFETY: the child makes only a load, a store and a system call.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let inherited = array.at(0).read();
            array.at(0).write(8);
            libc::_exit(i32::from(inherited != 7));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    world.p(array.at(1), me, next);
    world.barrier_all();
    assert_eq!((status, array.to_vec()), (0, vec![7, previous]));
    Ok(())
}
