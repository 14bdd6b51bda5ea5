//! Team and context handles, and the record of those that exist.
//!
//! A handle is a pointer to the runtime's object, or one of the small integers that `shmem.h` defines.

use crate::Name;
use shmem::raw::{self, Context};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// `shmem_team_t`
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Team(*mut raw::Team);

/// `shmem_ctx_t`
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Ctx(*mut Context);

/// The owner of every team and context that the program has made.
struct Records {
    /// With the `num_contexts` of each one's configuration.
    teams: BTreeMap<Team, c_int>,
    contexts: BTreeMap<Ctx, Team>,
}

// SAFETY: the handles are only keys here, and the standard says which threads may use or destroy them.
unsafe impl Send for Records {}

impl Records {
    /// Forgets `team`, and lists its contexts. `None` if there is no such team.
    fn remove_team(&mut self, team: Team) -> Option<Vec<Ctx>> {
        self.teams.remove(&team)?;
        Some(self.contexts.iter().filter(|&(_, &owner)| owner == team).map(|(&ctx, _)| ctx).collect())
    }
}

/// Nothing waits while it holds this lock.
fn records() -> MutexGuard<'static, Records> {
    static RECORDS: Mutex<Records> =
        Mutex::new(Records { teams: BTreeMap::new(), contexts: BTreeMap::new() });
    RECORDS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Destroys every team and context.
pub unsafe fn destroy_all(name: Name) {
    let contexts: Vec<Ctx> = records().contexts.keys().copied().collect();
    let teams: Vec<Team> = records().teams.keys().copied().collect();
    // SAFETY: the program has finished with them.
    unsafe {
        contexts.into_iter().for_each(|ctx| ctx.destroy(name));
        teams.into_iter().for_each(|team| team.destroy(name));
    }
}

impl Team {
    pub const INVALID: Team = Team(ptr::null_mut());
    pub const WORLD: Team = Team(ptr::without_provenance_mut(1));
    pub const SHARED: Team = Team(ptr::without_provenance_mut(2));

    pub fn new(team: raw::Team, num_contexts: c_int) -> Team {
        let handle = Team(Box::into_raw(Box::new(team)));
        records().teams.insert(handle, num_contexts);
        handle
    }

    /// The team, or `None` for the invalid handle.
    #[inline(always)]
    pub unsafe fn get<'a>(self, name: Name) -> Option<&'a raw::Team> {
        let runtime = raw::runtime(name);
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Team::WORLD => Some(runtime.world()),
                Team::SHARED => Some(runtime.shared()),
                _ => self.0.as_ref(),
            }
        }
    }

    pub fn is_predefined(self) -> bool {
        self == Team::WORLD || self == Team::SHARED
    }

    pub fn num_contexts(self) -> c_int {
        records().teams.get(&self).copied().unwrap_or(0)
    }

    /// Destroys a team that a split made, and its contexts.
    pub unsafe fn destroy(self, name: Name) {
        let contexts = records().remove_team(self);
        let Some(contexts) = contexts else { stale(name, "team", self.0.cast()) };
        // SAFETY: the records owned the contexts, and the box that `new` made.
        unsafe {
            contexts.into_iter().for_each(|ctx| ctx.destroy(name));
            drop(Box::from_raw(self.0));
        }
    }
}

impl Ctx {
    pub const INVALID: Ctx = Ctx(ptr::null_mut());
    pub const DEFAULT: Ctx = Ctx(ptr::without_provenance_mut(1));

    pub fn new(context: Context, team: Team) -> Ctx {
        let handle = Ctx(Box::into_raw(Box::new(context)));
        records().contexts.insert(handle, team);
        handle
    }

    /// As [`Ctx::get`], for a caller that has the `default` context.
    #[inline(always)]
    pub unsafe fn or_default(self, default: &Context) -> Option<&Context> {
        // SAFETY: the caller's promise.
        if self == Ctx::DEFAULT { Some(default) } else { unsafe { self.0.as_ref() } }
    }

    /// The context, or `None` for the invalid handle.
    #[inline(always)]
    pub unsafe fn get<'a>(self, name: Name) -> Option<&'a Context> {
        // SAFETY: the caller's promise.
        unsafe { self.or_default(raw::context(name)) }
    }

    /// The context of a routine that needs one.
    #[inline(always)]
    pub unsafe fn valid<'a>(self, name: Name) -> &'a Context {
        // SAFETY: the caller's promise.
        unsafe { self.get(name) }.unwrap_or_else(|| invalid(name, "context is SHMEM_CTX_INVALID"))
    }

    pub fn team(self, name: Name) -> Team {
        let team = match self {
            Ctx::INVALID => Some(Team::INVALID),
            Ctx::DEFAULT => Some(Team::WORLD),
            _ => records().contexts.get(&self).copied(),
        };
        team.unwrap_or_else(|| stale(name, "context", self.0.cast()))
    }

    /// Completes the context's operations, and destroys it.
    pub unsafe fn destroy(self, name: Name) {
        if records().contexts.remove(&self).is_none() {
            stale(name, "context", self.0.cast());
        }
        // SAFETY: the record owned the box that `new` made.
        unsafe { Box::from_raw(self.0) }.quiet(name);
    }
}

#[cold]
pub fn invalid(name: Name, what: &str) -> ! {
    panic!("{name}: the {what}; check the result of the call that made it")
}

#[cold]
fn stale(name: Name, kind: &str, handle: *const ()) -> ! {
    panic!("{name}: {handle:p} is not a {kind}: it is destroyed already, or was never created")
}
