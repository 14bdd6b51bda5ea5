//! Puts and gets: the right bytes arrive, and no other byte changes.

use crate::neighbours;
use fastrand::Rng;
use oxshmem_tests::{assert_same, noise};
use shmem::{Pod, Result, Signal, SymSlice, World};
use std::fmt::Debug;

checks![
    across_segment_edges,
    around_fragment_edges,
    single_elements_of_each_size,
    a_word_is_never_torn_or_taken_for_a_float,
    strided_blocks,
    many_at_once_to_every_pe,
    a_source_is_free_when_put_returns,
    pointers_reach_exactly_the_node,
];

/// The bytes on each side of a transfer that must stay as they were.
const GUARD: usize = 72;

#[derive(Clone, Copy, Debug)]
enum Form {
    Blocking,
    NonBlocking,
    Signalling,
    HeapToHeap,
}

const FORMS: [Form; 4] = [Form::Blocking, Form::NonBlocking, Form::Signalling, Form::HeapToHeap];

/// Puts all but the guards of `target` to the next PE, and gets them back. The local buffer is `local`
/// or an ordinary one, with guards too.
fn round_trip(world: &World, form: Form, target: SymSlice<u8>, local: SymSlice<u8>, word: SymSlice<u64>) {
    let (me, (next, previous), len) = (world.my_pe(), neighbours(world), target.len());
    let (inner, case) = (GUARD..len - GUARD, (form, len - 2 * GUARD));
    let (payload, background) = (|pe| noise::<u8>(len + pe + 1, len), noise::<u8>(len, len));
    let expected = |pe| {
        let mut bytes = background.clone();
        bytes[inner.clone()].copy_from_slice(&payload(pe)[inner.clone()]);
        bytes
    };
    let (remote, mine) = (target.slice(inner.clone()), payload(me));
    target.copy_from(&background);
    local.copy_from(&mine);
    world.sync();

    let source = &mine[inner.clone()];
    match form {
        Form::Blocking => world.put(remote, source, next),
        Form::NonBlocking => world.nonblocking(|scope| scope.put(remote, source, next)),
        Form::Signalling => world.put_signal(remote, source, word.at(0), Signal::Add(1), next),
        Form::HeapToHeap => world.put(remote, local.slice(inner.clone()), next),
    }
    world.barrier_all();
    assert_same(&target.to_vec(), &expected(previous), ("put", case));

    let mut back = background.clone();
    let dest = &mut back[inner.clone()];
    match form {
        Form::Blocking | Form::Signalling => world.get(dest, remote, next),
        Form::NonBlocking => world.nonblocking(|scope| scope.get(dest, remote, next)),
        Form::HeapToHeap => {
            local.copy_from(&background);
            world.get(local.slice(inner.clone()), remote, next);
            back = local.to_vec();
        }
    }
    assert_same(&back, &expected(me), ("get", case));
    world.sync();
}

/// Each array is made to grow the heap, so that it lies across an edge. Both ends of a transfer cross one.
fn across_segment_edges(world: &World) -> Result<()> {
    const REACH: usize = 40_000;
    let (fabric, word) = (shmem::raw::context("test").fabric(), world.alloc::<u64>(1)?);
    let straddle = || {
        let edge = fabric.heap_len();
        let array = world.alloc::<u8>(edge + REACH + GUARD)?;
        let start = world.ptr(&array, world.my_pe()).unwrap().addr() - fabric.own_window().addr();
        assert!(start + REACH + GUARD <= edge && edge < fabric.heap_len(), "the array lies across an edge");
        Result::<_>::Ok((array, edge - start))
    };
    let ((first, first_edge), (second, second_edge)) = (straddle()?, straddle()?);
    let mut rng = Rng::with_seed(2);
    for (case, form) in FORMS.repeat(4).into_iter().enumerate() {
        let reach = [1, 9, 300, REACH][case / FORMS.len()];
        let len = 1 + rng.usize(1..=reach);
        let mut around = |edge: usize| {
            let start = edge - rng.usize(1..len);
            start - GUARD..start + len + GUARD
        };
        let (target, local) = (first.slice(around(first_edge)), second.slice(around(second_edge)));
        round_trip(world, form, target, local, word.slice(..));
    }
    Ok(())
}

/// Every copy loop, inline limit, buffer and fragment has a size that is a power of two, or near one.
fn around_fragment_edges(world: &World) -> Result<()> {
    const LARGEST: usize = (1 << 20) + 13;
    let room = LARGEST + 2 * GUARD + 64;
    let (target, local, word) = (world.alloc(room)?, world.alloc(room)?, world.alloc(1)?);
    let mut rng = Rng::with_seed(3);
    let edges = (1..=18).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    let random = Vec::from_iter((0..12).map(|power| rng.usize(..64 << power)));
    for (case, len) in [0; 4].into_iter().chain(edges).chain(random).chain([LARGEST; 2]).enumerate() {
        let mut place = || Some(rng.usize(..64)).map(|start| start..start + len + 2 * GUARD).unwrap();
        let form = FORMS[case % FORMS.len()];
        round_trip(world, form, target.slice(place()), local.slice(place()), word.slice(..));
    }
    Ok(())
}

fn single_elements_of_each_size(world: &World) -> Result<()> {
    fn check<T: Pod + Debug>(world: &World) -> Result<()> {
        let (array, me, (next, previous)) = (world.alloc::<T>(3)?, world.my_pe(), neighbours(world));
        let value = |pe| noise::<T>(pe, 1)[0];
        world.p(array.at(1), value(me), next);
        world.barrier_all();
        assert_same(&array.to_vec(), &[T::zeroed(), value(previous), T::zeroed()], size_of::<T>());
        assert_same(&[world.g(array.at(1), next), array.at(1).read()], &[value(me), value(previous)], "g");
        Ok(())
    }
    check::<u8>(world)?;
    check::<i16>(world)?;
    check::<[u8; 3]>(world)?;
    check::<u32>(world)?;
    check::<i64>(world)?;
    check::<[u8; 8]>(world)?;
    check::<u128>(world)?;
    check::<[u64; 25]>(world)
}

/// A 32-bit host moves 64 bits through a floating-point register. Both values are signalling NaNs there.
fn a_word_is_never_torn_or_taken_for_a_float(world: &World) -> Result<()> {
    const VALUES: [u64; 2] = [0x7ff0_0001_0000_0001, 0xfff0_0002_0000_0002];
    let (array, me, (next, _)) = (world.alloc::<u64>(1)?, world.my_pe(), neighbours(world));
    let rounds = if world.shared().n_pes() == world.n_pes() { 100_000 } else { 10 };
    world.p(array.at(0), VALUES[0], next);
    world.barrier_all();
    for value in VALUES.into_iter().cycle().take(rounds) {
        world.p(array.at(0), value, next);
        let seen = world.g(array.at(0), me);
        assert!(VALUES.contains(&seen), "{seen:#x}");
    }
    world.barrier_all();
    Ok(())
}

fn strided_blocks(world: &World) -> Result<()> {
    fn check<T: Pod + Debug>(world: &World, rng: &mut Rng, shapes: &[(usize, usize)]) -> Result<()> {
        let (me, (next, previous)) = (world.my_pe(), neighbours(world));
        let len = shapes.iter().map(|(block, count)| (block + 3) * count + 2).max().unwrap();
        let (array, background) = (world.alloc::<T>(len)?, noise::<T>(99, len));
        for &(block, count) in shapes {
            let (far, near) = (block + rng.usize(..4), block + rng.usize(..4));
            let scattered = |pe: usize, stride: usize| {
                let (mut all, source) = (background.clone(), noise::<T>(pe, len));
                for i in 0..count {
                    all[1 + i * stride..][..block].copy_from_slice(&source[i * near..][..block]);
                }
                all
            };
            array.copy_from(&background);
            world.sync();
            let (remote, source, mut back) = (array.slice(1..), noise::<T>(me, len), background.clone());
            match block {
                1 => world.iput(remote, &source, far, near, count, next),
                _ => world.ibput(remote, &source, far, near, block, count, next),
            }
            world.barrier_all();
            assert_same(&array.to_vec(), &scattered(previous, far), ("put", far, near, block, count));
            match block {
                1 => world.iget(&mut back[1..], remote, near, far, count, next),
                _ => world.ibget(&mut back[1..], remote, near, far, block, count, next),
            }
            assert_same(&back, &scattered(me, near), ("get", far, near, block, count));
            world.sync();
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(4);
    check::<u8>(world, rng, &[(1, 0), (1, 1), (1, 77), (3, 50), (17_001, 3)])?;
    check::<u16>(world, rng, &[(1, 33), (2, 9)])?;
    check::<u32>(world, rng, &[(1, 100), (100, 60)])?;
    check::<u64>(world, rng, &[(1, 2100), (5, 0), (5, 1), (2, 40)])?;
    check::<u128>(world, rng, &[(1, 20), (7, 7)])
}

/// More operations are under way than any queue has slots.
fn many_at_once_to_every_pe(world: &World) -> Result<()> {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let (piece, each) = (5, 5 * (600 / n_pes));
    let array = world.alloc::<u32>(n_pes * each)?;
    let message = |from: usize, to: usize| noise::<u32>(from * n_pes + to, each);
    let outgoing = Vec::from_iter((0..n_pes).flat_map(|to| message(me, to)));
    let place = |index: usize| array.slice(me * each + index * piece % each..).slice(..piece);
    world.nonblocking(|scope| {
        for (index, source) in outgoing.chunks(piece).enumerate() {
            scope.put(place(index), source, index * piece / each);
        }
    });
    world.sync();
    assert_same(&array.to_vec(), &Vec::from_iter((0..n_pes).flat_map(|from| message(from, me))), "put");
    let mut back = vec![0; outgoing.len()];
    world.nonblocking(|scope| {
        for (index, dest) in back.chunks_mut(piece).enumerate() {
            scope.get(dest, place(index), index * piece / each);
        }
    });
    assert_same(&back, &outgoing, "get");
    Ok(())
}

fn a_source_is_free_when_put_returns(world: &World) -> Result<()> {
    let (me, (next, previous)) = (world.my_pe(), neighbours(world));
    for len in [8, 1000, 300_000] {
        let (inbox, symmetric) = (world.alloc::<u8>(2 * len)?, world.alloc(len)?);
        let (mut ordinary, junk) = (noise::<u8>(me, len), vec![0xee; len]);
        symmetric.copy_from(&ordinary);
        world.put(inbox.slice(..len), &ordinary, next);
        ordinary.copy_from_slice(&junk);
        world.put(inbox.slice(len..), &symmetric, next);
        symmetric.copy_from(&junk);
        world.barrier_all();
        assert_same(&inbox.to_vec(), &noise::<u8>(previous, len).repeat(2), len);
    }
    Ok(())
}

fn pointers_reach_exactly_the_node(world: &World) -> Result<()> {
    let array = world.alloc::<usize>(2)?;
    array.at(1).write(100 + world.my_pe());
    world.sync();
    for pe in 0..world.n_pes() {
        // SAFETY: the element exists, and nobody writes it now.
        let value = world.ptr(array.at(1), pe).map(|pointer| unsafe { pointer.read() });
        let place = world.translate_pe(pe, world.shared());
        assert_eq!(value, place.map(|_| 100 + pe));
        assert_eq!(world.ptr(&array, pe), place.and_then(|place| world.shared().ptr(&array, place)));
    }
    Ok(())
}
