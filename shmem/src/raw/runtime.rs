//! Starting and ending the runtime.
//!
//! The fabric starts once and lasts until the process ends. The outermost finalize empties the heap and
//! lets PEs leave, and a later init only switches everything back on.

use super::heap::Heap;
use super::{Team, address, exit, status};
use crate::config::{self, Config};
use crate::{Result, report};
use scoll::{Call, Job, Kind, Site};
use spml::{Bytes, Context, Fabric, Members};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// The language of the program, which the first init fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Messages give the file and line.
    Rust,
    /// The executable's globals are symmetric.
    C,
}

/// The state of this PE.
pub struct Runtime {
    job: &'static Job,
    world: Team,
    shared: Team,
    pub(super) heap: RefCell<Heap>,
    /// Valgrind would tell the program that a hash table is possibly lost.
    active_sets: Mutex<BTreeMap<u128, &'static scoll::Team>>,
}

// SAFETY: teams and the heap are reached only through unsafe methods, whose callers keep threads apart.
unsafe impl Sync for Runtime {}
// SAFETY: as for `Sync`.
unsafe impl Send for Runtime {}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// The default context, or null unless an init is outstanding. The release in `init` pairs with the loads.
static CONTEXT: AtomicPtr<Context> = AtomicPtr::new(ptr::null_mut());
/// The inits that have no finalize yet.
static DEPTH: Mutex<usize> = Mutex::new(0);

fn depth() -> MutexGuard<'static, usize> {
    DEPTH.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Joins the job, or counts one more init. The outermost one is collective, and waits for all PEs.
pub fn init(language: Language) -> Result<&'static Runtime> {
    let mut depth = depth();
    let again = *depth == 0 && RUNTIME.get().is_some();
    let runtime = match RUNTIME.get() {
        Some(runtime) => {
            if again {
                pmi::job::resume();
            }
            runtime
        }
        None => {
            let runtime = Runtime::start(language)?;
            RUNTIME.get_or_init(|| runtime)
        }
    };
    *depth += 1;
    CONTEXT.store(ptr::from_ref(runtime.job.context()).cast_mut(), Release);
    address::publish(Some(runtime.fabric()));
    if again {
        runtime.world.sync(Call::new(Site::named("init"), Kind::Barrier, 0, 0));
    }
    Ok(runtime)
}

/// Undoes one init, and returns whether it was the outermost. Collective.
///
/// # Safety
/// It is a collective on the world team. After the outermost, nothing may use the heap's blocks.
pub unsafe fn finalize(site: Site) -> bool {
    let (runtime, mut depth) = (runtime(site.name), depth());
    *depth -= 1;
    runtime.world.barrier(Call::new(site, if *depth == 0 { Kind::Leave } else { Kind::Barrier }, 0, 0));
    if *depth == 0 {
        report::finish(&runtime.world);
        address::publish(None);
        CONTEXT.store(ptr::null_mut(), Release);
        runtime.heap.borrow_mut().clear();
        pmi::job::pause();
    }
    *depth == 0
}

/// Undoes every outstanding init, under the contract of [`finalize`].
pub(super) unsafe fn finalize_all(site: Site) {
    *depth() = 1;
    // SAFETY: the caller's promise.
    unsafe { finalize(site) };
}

/// Whether an init is outstanding.
#[inline]
pub fn is_initialized() -> bool {
    try_context().is_some()
}

/// The default context, if an init is outstanding.
#[inline(always)]
pub fn try_context() -> Option<&'static Context> {
    // SAFETY: the context lives until the process ends.
    unsafe { CONTEXT.load(Acquire).as_ref() }
}

/// The default context. Without an outstanding init, it ends the job, blaming the routine `call`.
#[inline(always)]
pub fn context(call: &'static str) -> &'static Context {
    try_context().unwrap_or_else(|| uninitialized(call))
}

/// The default context.
///
/// # Safety
/// An init must be outstanding.
#[inline(always)]
pub unsafe fn context_unchecked() -> &'static Context {
    // SAFETY: the caller's promise.
    unsafe { &*CONTEXT.load(Acquire) }
}

/// The runtime. Without an outstanding init, it ends the job, blaming the routine `call`.
#[inline]
pub fn runtime(call: &'static str) -> &'static Runtime {
    RUNTIME.get().filter(|_| is_initialized()).unwrap_or_else(|| uninitialized(call))
}

/// The fabric, once it has started.
pub(super) fn fabric() -> Option<&'static Fabric> {
    RUNTIME.get().map(Runtime::fabric)
}

#[cold]
fn uninitialized(call: &'static str) -> ! {
    let when = if RUNTIME.get().is_some() { "after shmem_finalize" } else { "before shmem_init" };
    pmi::job::fail(&format!("{call}: called {when}; call shmem_init first"))
}

impl Runtime {
    fn start(language: Language) -> Result<Runtime> {
        let config = Config::from_env()?;
        let fabric = status::starting_threads(|| {
            Fabric::start(&config.fabric, language == Language::C, status::report, |joining| {
                report::start(&config, joining)
            })
        })?;
        exit::install_hooks(language);
        introduce(&config, fabric);
        let (job, [world, shared]) = Job::start(Context::world(fabric))?;
        Ok(Runtime {
            job,
            world: Team::new(world, false),
            shared: Team::new(shared, true),
            heap: RefCell::new(Heap::new(fabric)),
            active_sets: Mutex::default(),
        })
    }

    /// This PE's memory, node and network.
    #[inline]
    pub fn fabric(&self) -> &'static Fabric {
        self.job.context().fabric()
    }

    /// The team of all PEs.
    ///
    /// # Safety
    /// One thread at a time may use a team's collectives.
    #[inline]
    pub unsafe fn world(&self) -> &Team {
        &self.world
    }

    /// The team of the PEs that share memory with this one.
    ///
    /// # Safety
    /// As for [`Runtime::world`].
    #[inline]
    pub unsafe fn shared(&self) -> &Team {
        &self.shared
    }

    /// The team of the world PEs `start + (i << log_stride)`, for `i` below `size`. The first call for
    /// a set is collective over it. Threads that use one set at once tell their uses apart by `channel`,
    /// a symmetric offset.
    ///
    /// # Safety
    /// As for [`Runtime::world`], which this is if the set is the world and there is no `channel`.
    ///
    /// # Panics
    /// If the set is not within the world, or this PE is not in it.
    #[inline]
    pub unsafe fn active_set(
        &self,
        site: Site,
        [start, log_stride, size]: [i32; 3],
        channel: Option<usize>,
    ) -> &scoll::Team {
        if (start, log_stride, channel) == (0, 0, None) && usize::try_from(size) == Ok(self.fabric().n_pes())
        {
            return &self.world;
        }
        self.hidden_team(site, [start, log_stride, size], channel)
    }

    fn hidden_team(
        &self,
        site: Site,
        set @ [start, log_stride, size]: [i32; 3],
        channel: Option<usize>,
    ) -> &scoll::Team {
        let (me, n_pes) = (self.fabric().my_pe(), self.fabric().n_pes());
        let members = || {
            let stride = 1isize.checked_shl(log_stride.try_into().ok().filter(|&shift| shift < 31)?)?;
            Members::world(n_pes).strided(start.try_into().ok()?, stride, size.try_into().ok()?)
        };
        let Some(members) = members().filter(|members| members.rank_of(me).is_some()) else {
            panic!(
                "{}: the active set {set:?} (start, log stride, size) must hold this PE and lie within {n_pes} PEs",
                site.name
            )
        };
        // A channel is the offset of a `long`, so its low bits are zero.
        let channel = channel.map_or(0, |offset| (offset as u64 >> 2) + 1) & (u64::MAX >> 5);
        let key =
            u128::from(channel) << 67 | (log_stride as u128) << 62 | (start as u128) << 31 | size as u128;
        let sets = || self.active_sets.lock().unwrap_or_else(PoisonError::into_inner);
        let known = sets().get(&key).copied();
        known.unwrap_or_else(|| {
            let team = &*Box::leak(Box::new(self.job.active_set(site, members, key)));
            sets().insert(key, team);
            team
        })
    }
}

/// Prints what `SHMEM_VERSION`, `SHMEM_INFO` and `SHMEM_DEBUG` ask for.
fn introduce(config: &Config, fabric: &Fabric) {
    if fabric.my_pe() == 0 && (config.version || config.info) {
        println!("{}, OpenSHMEM {}.{}", crate::NAME, crate::STANDARD.0, crate::STANDARD.1);
    }
    if fabric.my_pe() == 0 && config.info {
        print!("{}", config::describe());
    }
    if config.debug {
        let (me, node, heap) = (fabric.my_pe(), fabric.node().len(), Bytes(fabric.layout().heap as u64));
        let network = fabric
            .network()
            .map_or_else(|| "none".to_owned(), |network| format!("{network:?}").to_lowercase());
        eprintln!(
            "oxshmem: PE {me} of {}: {node} on its node, heap limit {heap}, network {network}",
            fabric.n_pes()
        );
    }
}
