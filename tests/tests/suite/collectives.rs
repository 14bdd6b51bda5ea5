//! The collectives that move data, on both sides of every size at which they change algorithm.
//!
//! No barrier separates the calls, so each also shows that its buffers are free when it returns.

use crate::buffers::{PLACES, Place, Room, STAGE, assert_collective, lengths, shape};
use oxshmem_tests::{assert_same, noise};
use shmem::{Result, World};

checks![barriers_hold_everyone, broadcast, fcollect, collect_of_uneven_lengths, alltoall, alltoalls];

fn barriers_hold_everyone(world: &World) -> Result<()> {
    let (arrivals, n_pes) = (world.alloc::<usize>(1)?, world.n_pes());
    for round in 1..=12 {
        if round % n_pes == world.my_pe() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        world.atomic_fetch_inc(arrivals.at(0), 0);
        [World::barrier_all, |world: &World| world.barrier(), |world: &World| world.sync()][round % 3](world);
        let seen = world.atomic_fetch(arrivals.at(0), 0);
        assert!((round * n_pes..(round + 1) * n_pes).contains(&seen), "{seen} arrivals in round {round}");
    }
    Ok(())
}

/// Every length with symmetric buffers, and with one other kind in turn.
fn cases(divisors: &[usize]) -> impl Iterator<Item = (usize, Place)> + use<> {
    let others = [Place::Ordinary, Place::Aliased, Place::Mixed].into_iter().cycle();
    lengths::<u8>(divisors)
        .into_iter()
        .zip(others)
        .flat_map(|(len, other)| [(len, Place::Symmetric), (len, other)])
}

fn broadcast(world: &World) -> Result<()> {
    let (room, me) = (Room::<u8>::new(world)?, world.my_pe());
    // A long one goes round both halves of the stage.
    let laps = PLACES.into_iter().flat_map(|place| [(2 * STAGE, place), (2 * STAGE + 1, place)]);
    for (case, (len, place)) in cases(&[1]).chain(laps).enumerate() {
        let (root, data) = (case % world.n_pes(), |pe| noise::<u8>(case + pe, len));
        assert_collective!(world, room, place, 0, data(me) => data(root), |dest, source| {
            world.broadcast(dest, source, root)
        });
    }
    for (root, len) in [0, 5, 200_001].into_iter().enumerate() {
        let (root, mut data) = (root % world.n_pes(), noise::<u32>(me, len));
        world.broadcast_in_place(&mut data, root);
        assert_same(&data, &noise(root, len), len);
    }
    Ok(())
}

fn fcollect(world: &World) -> Result<()> {
    let (room, me, n_pes) = (Room::<u8>::new(world)?, world.my_pe(), world.n_pes());
    for (len, place) in cases(&[1, n_pes]) {
        let parts = Vec::from_iter((0..n_pes).map(|pe| noise::<u8>(len + pe, len)));
        assert_collective!(world, room, place, me * len, parts[me] => parts.concat(), |dest, source| {
            world.fcollect(dest, source)
        });
    }
    Ok(())
}

fn collect_of_uneven_lengths(world: &World) -> Result<()> {
    let (room, me, n_pes) = (Room::<u16>::new(world)?, world.my_pe(), world.n_pes());
    let mut reused = vec![7; 1000];
    for (case, longest) in lengths::<u16>(&[1]).into_iter().enumerate() {
        let part = |pe: usize| noise::<u16>(case + pe, [longest, 0, longest / 3][(pe + case) % n_pes % 3]);
        let (mine, expected) = (part(me), Vec::from_iter((0..n_pes).map(part)).concat());
        assert_same(&world.collect(&mine), &expected, ("ordinary", longest));
        let symmetric = room.source.slice(..mine.len());
        symmetric.copy_from(&mine);
        world.collect_into(&mut reused, symmetric);
        assert_same(&reused, &expected, ("symmetric", longest));
    }
    Ok(())
}

fn alltoall(world: &World) -> Result<()> {
    let (room, me, n_pes, (_, largest)) =
        (Room::<u8>::new(world)?, world.my_pe(), world.n_pes(), shape(world));
    let between_nodes = (16 << 10) / largest.pow(2);
    let extra = PLACES.into_iter().flat_map(|place| [(between_nodes, place), (between_nodes + 1, place)]);
    for (len, place) in cases(&[n_pes]).chain(extra) {
        let block = |from: usize, to: usize| noise::<u8>(len + from * n_pes + to, len);
        let sent = Vec::from_iter((0..n_pes).map(|to| block(me, to))).concat();
        let received = Vec::from_iter((0..n_pes).map(|from| block(from, me))).concat();
        assert_collective!(world, room, place, 0, sent => received, |dest, source| {
            world.alltoall(dest, source)
        });
    }
    Ok(())
}

fn alltoalls(world: &World) -> Result<()> {
    let (room, me, n_pes) = (Room::<u32>::new(world)?, world.my_pe(), world.n_pes());
    let shapes = [(1, 1, 3), (2, 3, 0), (2, 3, 1), (1, 4, 70), (3, 1, 1500), (2, 2, 9)];
    for (&(to, from, count), place) in shapes.iter().zip(PLACES[..3].iter().cycle()) {
        let source = |pe| noise::<u32>(pe, n_pes * count * from);
        // The gaps keep what `assert_collective` fills dest with.
        let mut expected = noise::<u32>(77, n_pes * count * to + 1).split_off(1);
        for (pe, theirs) in (0..n_pes).map(source).enumerate() {
            (0..count).for_each(|i| expected[(pe * count + i) * to] = theirs[(me * count + i) * from]);
        }
        assert_collective!(world, room, *place, 0, source(me) => expected, |dest, source| {
            world.alltoalls(dest, source, to, from, count)
        });
    }
    Ok(())
}
