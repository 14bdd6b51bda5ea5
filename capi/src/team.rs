//! Making, describing and destroying teams.

use crate::Name;
use crate::constants::SHMEM_TEAM_NUM_CONTEXTS;
use crate::handle::Team;
use crate::route::rank;
use crate::setup::answer;
use shmem::raw::{self, Site};
use std::ffi::{c_int, c_long};

/// `shmem_team_config_t`
#[repr(C)]
pub struct TeamConfig {
    num_contexts: c_int,
}

/// What a split is told about one new team: its configuration, the mask, and the place for its handle.
type Order = (*const TeamConfig, c_long, *mut Team);

pub unsafe fn my_pe(name: Name, team: Team) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { team.get(name) }.map_or(-1, |team| team.rank() as c_int)
}

pub unsafe fn n_pes(name: Name, team: Team) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { team.get(name) }.map_or(-1, |team| team.members().len() as c_int)
}

pub unsafe fn translate_pe(name: Name, from: Team, pe: c_int, to: Team) -> c_int {
    // SAFETY: the caller's promise.
    let teams = unsafe { from.get(name).zip(to.get(name)) };
    teams.and_then(|(from, to)| from.translate(rank(pe), to)).map_or(-1, |pe| pe as c_int)
}

pub unsafe fn get_config(name: Name, team: Team, mask: c_long, config: *mut TeamConfig) -> c_int {
    // SAFETY: the caller's promise.
    match unsafe { (team.get(name), mask, config.as_mut()) } {
        (Some(_), 0, _) => 0,
        (Some(_), SHMEM_TEAM_NUM_CONTEXTS, Some(config)) => {
            config.num_contexts = team.num_contexts();
            0
        }
        _ => -1,
    }
}

/// Gives the program a handle for `team`, or the invalid one.
unsafe fn deliver(name: Name, team: Option<raw::Team>, (config, mask, place): Order) {
    // SAFETY: the caller's promise.
    unsafe {
        let config = if mask & SHMEM_TEAM_NUM_CONTEXTS == 0 { None } else { config.as_ref() };
        let num_contexts = config.map_or(0, |config| config.num_contexts);
        answer(name, place, team.map_or(Team::INVALID, |team| Team::new(team, num_contexts)));
    }
}

pub unsafe fn split_strided(name: Name, parent: Team, triplet: [c_int; 3], order: Order) -> c_int {
    let [start, stride, size] = triplet.map(|number| number as isize);
    // SAFETY: the caller's promise.
    let parent = unsafe { parent.get(name) };
    let split = parent.and_then(|parent| parent.split_strided(Site::named(name), start, stride, size).ok());
    let status = if split.is_some() { 0 } else { -1 };
    // SAFETY: the caller's promise.
    unsafe { deliver(name, split.flatten(), order) };
    status
}

pub unsafe fn split_2d(name: Name, parent: Team, xrange: c_int, orders: [Order; 2]) -> c_int {
    // SAFETY: the caller's promise.
    let parent = unsafe { parent.get(name) };
    let split = parent.and_then(|parent| parent.split_2d(Site::named(name), xrange as isize).ok());
    let status = if split.is_some() { 0 } else { -1 };
    for (team, order) in split.map_or([None, None], |teams| teams.map(Some)).into_iter().zip(orders) {
        // SAFETY: the caller's promise.
        unsafe { deliver(name, team, order) };
    }
    status
}

pub unsafe fn destroy(name: Name, team: Team) {
    raw::context(name);
    assert!(!team.is_predefined(), "{name}: SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED cannot be destroyed");
    if team != Team::INVALID {
        // SAFETY: the caller's promise.
        unsafe { team.destroy(name) };
    }
}
