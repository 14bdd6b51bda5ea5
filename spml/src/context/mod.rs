//! Contexts: streams of one-sided operations, and their ordering.
//!
//! `direct` has the operations, and their fast route. `routed` has the general route, and
//! `batch` the queue of a session.

mod batch;
mod direct;
mod held;
mod routed;

pub(crate) use batch::flush_all;

use crate::net::Lane;
use crate::{Fabric, Members, activity};
use atomic::{Domain, Executor, NicAtomics, Width};
use batch::Batch;
use held::Held;
use memheap::{STEP, UNMAPPED};
use std::hint;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, OnceLock};

/// The address of a PE's window, or null if it is on another node.
#[derive(Clone, Copy)]
struct Window(*mut u8);

// SAFETY: windows stay mapped until the process ends, and are reached only as `copy` and `Amo` allow.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

/// A sequentially consistent fence. For 32-bit x86 the compiler would emit `mfence`, which costs four times
/// the locked instruction that it uses for x86-64.
#[inline(always)]
pub fn full_fence() {
    #[cfg(target_arch = "x86")]
    // SAFETY: it leaves the word at the top of the stack as it was.
    unsafe {
        std::arch::asm!("lock or dword ptr [esp], 0");
    }
    #[cfg(not(target_arch = "x86"))]
    fence(std::sync::atomic::Ordering::SeqCst);
}

/// Tells the compiler to move the caller's branch out of the straight line of code.
#[cold]
#[inline(always)]
fn out_of_line() {}

/// The operations of a context that go through a transport.
struct Stream {
    lane: Box<dyn Lane>,
    /// How many went to a PE of this node, where the caller's own stores could overtake them.
    looped: AtomicU64,
    /// How many of those are known to be complete.
    settled: AtomicU64,
}

/// What a context has under way. It is apart from the context so that nothing in that ever changes, and the
/// compiler may keep its fields in registers.
struct Pending {
    stream: Option<Stream>,
    /// It is made for the first session.
    batch: OnceLock<Arc<Batch>>,
}

/// A stream of one-sided operations on the members of a team.
///
/// Each method takes the name of the routine that the program called, for messages and traces, and
/// panics if `pe` is not a rank in the team.
///
/// # Safety
/// For the unsafe methods, `at` must be a symmetric offset with room for the transfer, aligned for a
/// typed or atomic one. Local memory must be valid, and stay so as long as the [`Mode`](crate::Mode) says. No Rust
/// reference may cover the remote memory until the operation is complete.
pub struct Context {
    /// By rank. It is a cache, and is empty if every operation must be routed.
    windows: Held<[Window]>,
    /// The same for 64-bit atomics, which may belong to the NIC even on this node.
    wide_atomic_windows: Held<[Window]>,
    /// Whether `fence` and `quiet` have nothing to do but order this CPU's accesses.
    only_memory: bool,
    members: Members,
    rank: usize,
    domain: Domain,
    pending: Held<Pending>,
    fabric: &'static Fabric,
}

impl Context {
    /// The default context.
    pub fn world(fabric: &'static Fabric) -> Context {
        let nic = fabric.transport().map_or(NicAtomics::None, |network| network.nic_atomics());
        let domain = Domain { one_node: fabric.node().len() == fabric.n_pes(), nic };
        let members = Members::world(fabric.n_pes());
        let windows = windows_of(fabric, &members);
        Context {
            // SAFETY: the two are dropped together.
            wide_atomic_windows: unsafe { for_wide_atomics(&windows, domain) },
            windows,
            only_memory: fabric.transport().is_none() && !activity::is_observed(),
            members,
            rank: fabric.my_pe(),
            domain,
            pending: Pending::new(fabric, false),
            fabric,
        }
    }

    /// The same stream, addressing `members`, of which this PE must be one.
    pub fn view(&'static self, members: Members) -> Context {
        let same = members.len() == self.members.len() && members.iter().eq(self.members.iter());
        // SAFETY: `self` is never dropped.
        let windows = if same { unsafe { self.windows.alias() } } else { windows_of(self.fabric, &members) };
        Context {
            // SAFETY: the two are dropped together.
            wide_atomic_windows: unsafe { for_wide_atomics(&windows, self.domain) },
            windows,
            rank: members.rank_of(self.fabric.my_pe()).expect("a context addresses its own PE"),
            members,
            // SAFETY: `self` is never dropped.
            pending: unsafe { self.pending.alias() },
            ..*self
        }
    }

    /// A new stream to the same PEs. With `node_domain`, the PEs are on one node, and its atomics need be
    /// atomic only against contexts that say the same.
    ///
    /// # Safety
    /// It must not be used once `self` is dropped. One thread at a time may use an `exclusive` one, even for a
    /// fence or a quiet.
    #[inline]
    pub unsafe fn fork(&self, exclusive: bool, node_domain: bool) -> Context {
        let wide = if node_domain { &self.windows } else { &self.wide_atomic_windows };
        // SAFETY: the caller's promise.
        let (windows, wide_atomic_windows) = unsafe { (self.windows.alias(), wide.alias()) };
        Context {
            windows,
            wide_atomic_windows,
            members: self.members.clone(),
            domain: Domain { one_node: self.domain.one_node || node_domain, ..self.domain },
            pending: Pending::new(self.fabric, exclusive),
            ..*self
        }
    }

    /// The PEs that this context addresses.
    #[inline]
    pub fn members(&self) -> &Members {
        &self.members
    }

    /// This PE's rank among them.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The job.
    #[inline]
    pub fn fabric(&self) -> &'static Fabric {
        self.fabric
    }

    /// The address of `pe`'s offset `at`, if a put or a get there is only a [`copy`](crate::copy).
    #[inline(always)]
    pub fn near(&self, at: usize, pe: usize) -> Option<*mut u8> {
        look_up(&self.windows, at, pe)
    }

    /// The address of `pe`'s word at offset `at`, if an atomic there is only [`atomic::Amo::execute`].
    #[inline(always)]
    pub fn near_word(&self, at: usize, width: Width, pe: usize) -> Option<*mut u8> {
        look_up(if width == Width::W64 { &self.wide_atomic_windows } else { &self.windows }, at, pe)
    }

    /// Whether a session may be holding back the atomics that fetch nothing. It may be another context's.
    #[inline(always)]
    pub fn may_be_batching(&self) -> bool {
        batch::any_open()
    }

    /// The queue, if a session is open.
    #[inline(always)]
    fn session(&self) -> Option<&Arc<Batch>> {
        if !batch::any_open() {
            return None;
        }
        out_of_line();
        self.pending.batch.get().filter(|batch| batch.is_open())
    }

    /// Whether a fence or a quiet is now only an instruction of this CPU.
    #[inline(always)]
    pub fn is_direct(&self) -> bool {
        self.only_memory && self.session().is_none()
    }

    /// Orders earlier puts, atomics and stores before later ones, for each target.
    #[inline(always)]
    pub fn fence(&self, call: &'static str) {
        if !self.is_direct() {
            self.fence_routed(call);
        }
        // Pairs with the acquiring load by which a target sees a later store.
        fence(Release);
    }

    /// Completes every earlier operation, and makes it visible to all PEs.
    #[inline(always)]
    pub fn quiet(&self, call: &'static str) {
        self.drain(call);
        // Pairs with the same fence on other PEs: of two that each put, quiet and get, one sees the other's put.
        full_fence();
    }

    /// Completes what went through the network. That is enough before a synchronization, which
    /// publishes the stores itself.
    #[inline(always)]
    pub fn drain(&self, call: &'static str) {
        if !self.is_direct() {
            self.drain_routed(call);
        }
    }

    /// Allows or forbids holding small operations back for a moment, to send them together.
    pub fn set_batching(&self, batching: bool) {
        if batching {
            self.pending.batch.get_or_init(Batch::new).open();
        } else if let Some(batch) = self.session() {
            batch.close();
        }
        if let Some(stream) = &self.pending.stream {
            stream.lane.set_batching(batching);
        }
    }
}

#[inline(always)]
fn look_up(windows: &[Window], at: usize, pe: usize) -> Option<*mut u8> {
    let window = windows.get(pe)?.0;
    // SAFETY: `windows_of` has checked. On a 32-bit host, this shows that a 64-bit value is aligned.
    unsafe { hint::assert_unchecked(window.addr().is_multiple_of(STEP)) };
    (!window.is_null() && at < UNMAPPED).then(|| window.wrapping_add(at))
}

/// An alias of `windows`, under the contract of [`Held::alias`], or an empty table.
unsafe fn for_wide_atomics(windows: &Held<[Window]>, domain: Domain) -> Held<[Window]> {
    match domain.executor(Width::W64, true) {
        // SAFETY: the caller's promise.
        Executor::CallerCpu => unsafe { windows.alias() },
        _ => Held::new(Box::default()),
    }
}

fn windows_of(fabric: &Fabric, members: &Members) -> Held<[Window]> {
    let listed = members.iter().take(if activity::is_observed() { 0 } else { members.len() });
    let windows: Box<[_]> = listed.map(|pe| Window(fabric.window(pe).unwrap_or_default())).collect();
    assert!(windows.iter().all(|window| window.0.addr().is_multiple_of(STEP)));
    Held::new(windows)
}

impl Pending {
    #[inline]
    fn new(fabric: &'static Fabric, exclusive: bool) -> Held<Pending> {
        let stream = fabric.transport().map(|network| Stream {
            lane: network.lane(exclusive),
            looped: AtomicU64::new(0),
            settled: AtomicU64::new(0),
        });
        Held::new(Box::new(Pending { stream, batch: OnceLock::new() }))
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if let Some(batch) = self.batch.get() {
            batch.close_any();
        }
    }
}
