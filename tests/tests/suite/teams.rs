//! Teams, against lists of world PEs.

use crate::neighbours;
use oxshmem_tests::{assert_same, noise};
use shmem::{Error, Result, SymArray, Team, World};

checks![
    strided_splits_agree_with_a_list,
    bad_splits_fail_on_every_member,
    rows_and_columns_agree_with_a_list,
    splits_nest,
    overlapping_teams_share_no_scratch,
    thousands_of_teams_live_at_once,
];

/// Asserts that `team` is the world PEs in `model`, for numbering, transfers and collectives.
fn assert_is(world: &World, team: &Team, model: &[usize], names: &SymArray<usize>) {
    let (me, (next, _)) = (world.my_pe(), neighbours(team));
    assert_eq!((team.n_pes(), model[team.my_pe()]), (model.len(), me));
    for pe in 0..=world.n_pes() {
        assert_eq!(team.translate_pe(pe, world), model.get(pe).copied());
        assert_eq!(world.translate_pe(pe, team), model.iter().position(|&member| member == pe));
    }
    assert_eq!(team.g(names.at(0), next), model[next]);
    assert_eq!(team.with_private(|context| context.atomic_fetch(names.at(0), next)), model[next]);
    let mut members = vec![0; model.len()];
    team.fcollect(&mut members, &[me]);
    assert_eq!(members, model);
}

/// An array that holds each PE's number in the world.
fn names(world: &World) -> Result<SymArray<'_, usize>> {
    let mut names = world.alloc(1)?;
    world.lend(&mut names, |name| name[0] = world.my_pe());
    Ok(names)
}

fn pick(parent: &[usize], start: usize, stride: isize, size: usize) -> Option<Vec<usize>> {
    (0..size as isize).map(|i| parent.get(start.checked_add_signed(i * stride)?).copied()).collect()
}

/// Every start, stride and size that names distinct PEs.
fn strided_splits_agree_with_a_list(world: &World) -> Result<()> {
    let (names, n_pes, all) = (names(world)?, world.n_pes(), Vec::from_iter(0..world.n_pes()));
    let triples = (0..n_pes).flat_map(|start| {
        let strides = (1 - n_pes as isize..n_pes as isize).filter(|&stride| stride != 0);
        let longer = strides.flat_map(move |stride| (2..=n_pes).map(move |size| (start, stride, size)));
        longer.chain([(start, start as isize, 1)])
    });
    for (start, stride, size) in triples {
        let Some(model) = pick(&all, start, stride, size) else { continue };
        let team = world.split_strided(start, stride, size)?;
        assert_eq!(team.is_some(), model.contains(&world.my_pe()), "{start}, {stride}, {size}");
        team.inspect(|team| assert_is(world, team, &model, &names));
    }
    Ok(())
}

fn bad_splits_fail_on_every_member(world: &World) -> Result<()> {
    let n_pes = world.n_pes();
    let bad = [(n_pes, 1, 1), (0, 1, 0), (0, 1, n_pes + 1), (0, 0, 2), (0, -1, 2), (0, isize::MAX, 3)];
    for (start, stride, size) in bad.into_iter().chain([(usize::MAX, 1, 2), (0, 1, usize::MAX)]) {
        let result = world.split_strided(start, stride, size);
        assert!(matches!(result, Err(Error::BadSplit { .. })), "{start}, {stride}, {size}");
    }
    assert!(matches!(world.split_2d(0), Err(Error::BadSplit { .. })));
    Ok(())
}

fn rows_and_columns_agree_with_a_list(world: &World) -> Result<()> {
    let (names, me, n_pes) = (names(world)?, world.my_pe(), world.n_pes());
    for width in (1..=n_pes).chain([usize::MAX]) {
        let (row, column) = world.split_2d(width)?;
        assert_is(world, &row, &Vec::from_iter((0..n_pes).filter(|pe| pe / width == me / width)), &names);
        assert_is(world, &column, &Vec::from_iter((0..n_pes).filter(|pe| pe % width == me % width)), &names);
    }
    Ok(())
}

/// Each level reverses its parent, and leaves one member out or takes every other.
fn splits_nest(world: &World) -> Result<()> {
    fn descend(world: &World, team: &Team, model: &[usize], names: &SymArray<usize>) -> Result<()> {
        assert_is(world, team, model, names);
        let (mine, mut before) = (noise::<u32>(world.my_pe(), 5000), vec![0; 5000]);
        let mut last = mine.clone();
        team.broadcast_in_place(&mut last, model.len() - 1);
        assert_same(&last, &noise(model[model.len() - 1], 5000), model);
        team.sum_exscan(&mut before, &mine);
        let earlier = model[..team.my_pe()].iter().map(|&pe| noise::<u32>(pe, 5000)[4999]);
        assert_eq!(before[4999], earlier.fold(0, u32::wrapping_add));
        if let len @ 2.. = model.len() {
            let (stride, size) = if len % 3 == 0 { (-2, len.div_ceil(2)) } else { (-1, len - 1) };
            if let Some(child) = team.split_strided(len - 1, stride, size)? {
                descend(world, &child, &pick(model, len - 1, stride, size).unwrap(), names)?;
            }
        }
        Ok(())
    }
    let names = names(world)?;
    descend(world, world, &Vec::from_iter(0..world.n_pes()), &names)?;
    descend(world, world.shared(), &world.shared().collect(&[world.my_pe()]), &names)
}

/// Some members are already in the next team's call while others still read this one's data.
fn overlapping_teams_share_no_scratch(world: &World) -> Result<()> {
    let n_pes = world.n_pes();
    let size = n_pes - n_pes / 3;
    let ranges = [0..size, n_pes - size..n_pes, 0..n_pes];
    let teams = ranges.iter().map(|range| world.split_strided(range.start, 1, range.len()));
    let teams = teams.collect::<Result<Vec<_>>>()?;
    for (round, len) in [1, 100, 3000, 100, 1].into_iter().enumerate() {
        for (which, (team, range)) in teams.iter().zip(&ranges).enumerate() {
            let Some(team) = team else { continue };
            let data = |pe| noise::<u64>(pe + 10 * which + 100 * round, len);
            let expected = Vec::from_iter(range.clone().map(data)).concat();
            assert_same(&team.collect(&data(world.my_pe())), &expected, (round, which));
        }
    }
    Ok(())
}

/// They split from the node's team, which keeps this check off the network, and die in different orders.
fn thousands_of_teams_live_at_once(world: &World) -> Result<()> {
    const TEAMS: usize = 2000;
    let node = world.shared();
    let teams = (0..TEAMS).map(|_| Ok(node.split_strided(0, 1, node.n_pes())?.unwrap()));
    let mut teams = teams.collect::<Result<Vec<_>>>()?;
    for (number, team) in teams.iter().enumerate().step_by(199) {
        assert_eq!(team.sum(number), number * node.n_pes());
    }
    fastrand::Rng::with_seed(world.my_pe() as u64).shuffle(&mut teams[1..]);
    teams.truncate(1);
    let reborn = node.split_strided(0, 1, node.n_pes())?.unwrap();
    assert_eq!([teams[0].sum(1), reborn.sum(2)], [node.n_pes(), 2 * node.n_pes()]);
    Ok(())
}
