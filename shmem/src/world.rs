//! Joining a job, and the handle that stands for it.

use crate::config::Config;
use crate::raw::{self, Language, Runtime, Site};
use crate::{Error, Result, Team};
use pmi::launch::{self, Launch};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{env, process, thread};

/// Whether some thread has a [`World`]. Releasing it pairs with the next thread's acquiring it.
static HELD: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many [`World`]s this thread has.
    static HELD_HERE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn is_held_elsewhere() -> bool {
    HELD.load(Relaxed) && HELD_HERE.get() == 0
}

/// This PE's membership of the job. It dereferences to the [`Team`] of all PEs.
///
/// It stays on its thread; other threads use [`Team::context`] or teams of their own. Dropping it is the
/// standard's finalize, which is collective.
#[repr(C)]
pub struct World {
    /// It comes first for the same reason as a team's context does.
    team: Team<'static>,
    pub(crate) runtime: &'static Runtime,
    shared: Team<'static>,
    thread_bound: PhantomData<*const ()>,
}

/// Runs `program` as one PE of a job. Collective.
///
/// Under a launcher, it joins that launcher's job. Otherwise this process becomes the launcher: it starts
/// `SHMEM_NPES` copies of itself, and exits with the job's status, so code before this call runs once
/// more than there are PEs. If the job cannot start, or `program` fails on any PE, the job ends with that
/// error as its one message.
///
/// # Errors
/// If this process cannot start the copies.
pub fn run<T>(program: impl FnOnce(&World) -> Result<T>) -> Result<T> {
    if !pmi::launcher_present() && !raw::is_initialized() {
        let pes = Config::from_env()?.n_pes.unwrap_or_else(launch::default_pes);
        process::exit(Launch::new(env::current_exe()?).args(env::args_os().skip(1)).pes(pes).run()?.status);
    }
    let world = init().unwrap_or_else(|error| raw::fail(&error.to_string()));
    Ok(program(&world).unwrap_or_else(|error| raw::fail(&error.to_string())))
}

/// Joins the launcher's job, or is a job of one PE if there is no launcher. Collective.
///
/// It may be called again, while a [`World`] exists on the same thread or after the last has gone.
///
/// ```
/// let world = shmem::init()?;
/// assert!(world.my_pe() < world.n_pes());
/// # Ok::<(), shmem::Error>(())
/// ```
#[doc(alias = "shmem_init", alias = "shmem_init_thread")]
pub fn init() -> Result<World> {
    if HELD_HERE.get() == 0 && HELD.swap(true, Acquire) {
        return Err(Error::WorldInUse);
    }
    HELD_HERE.set(HELD_HERE.get() + 1);
    let runtime = raw::init(Language::Rust).inspect_err(|_| let_go())?;
    // SAFETY: only this thread has a `World`, and a `World` lends its teams to no other.
    let (team, shared) = unsafe { (runtime.world().share(), runtime.shared().share()) };
    Ok(World { runtime, team: Team::new(team), shared: Team::new(shared), thread_bound: PhantomData })
}

fn let_go() {
    HELD_HERE.set(HELD_HERE.get() - 1);
    if HELD_HERE.get() == 0 {
        HELD.store(false, Release);
    }
}

impl World {
    /// The team of the PEs that share memory with this one.
    #[doc(alias = "SHMEM_TEAM_SHARED")]
    pub fn shared(&self) -> &Team<'_> {
        &self.shared
    }

    /// Completes this PE's operations on the default context, and waits for all PEs. Collective.
    #[doc(alias = "shmem_barrier_all")]
    #[inline]
    #[track_caller]
    pub fn barrier_all(&self) {
        self.team.barrier_as(Site::here("barrier_all"));
    }

    /// Ends every PE, whatever it is doing, with its output flushed. The job's status is `status`.
    #[doc(alias = "shmem_global_exit")]
    pub fn global_exit(&self, status: i32) -> ! {
        raw::exit_all(status)
    }
}

impl Deref for World {
    type Target = Team<'static>;

    #[inline(always)]
    fn deref(&self) -> &Team<'static> {
        &self.team
    }
}

impl Drop for World {
    #[doc(alias = "shmem_finalize")]
    fn drop(&mut self) {
        if thread::panicking() {
            raw::exit::unwound();
        }
        // SAFETY: this thread has the world team, and arrays borrow the `World` that made them.
        if unsafe { raw::finalize(Site::named("finalize")) } {
            crate::memory::forget_dropped();
        }
        let_go();
    }
}
