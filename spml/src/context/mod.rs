//! One-sided operations, and the fast route for them.
//!
//! An operation on a PE of this node is a table look-up, an add and a copy or an atomic instruction,
//! inlined into the caller. Whatever the table does not cover goes to `routed`.

mod batch;
mod routed;

pub(crate) use batch::flush_all;

use crate::net::Lane;
use crate::{Fabric, Members, Mode, Strides, activity, copy};
use atomic::{Amo, Domain, Executor, NicAtomics, Op, Width};
use batch::Batch;
use bytemuck::Pod;
use memheap::UNMAPPED;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU64, fence};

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
fn full_fence() {
    #[cfg(target_arch = "x86")]
    // SAFETY: it leaves the word at the top of the stack as it was.
    unsafe {
        std::arch::asm!("lock or dword ptr [esp], 0");
    }
    #[cfg(not(target_arch = "x86"))]
    fence(std::sync::atomic::Ordering::SeqCst);
}

/// The operations of a context that go through a transport.
struct Stream {
    lane: Box<dyn Lane>,
    /// How many went to a PE of this node, where the caller's own stores could overtake them.
    looped: AtomicU64,
    /// How many of those are known to be complete.
    settled: AtomicU64,
}

/// A stream of one-sided operations on the members of a team.
///
/// Each method takes the name of the routine that the program called, for messages and traces, and
/// panics if `pe` is not a rank in the team.
///
/// # Safety
/// For the unsafe methods, `at` must be a symmetric offset with room for the transfer, aligned for a
/// typed or atomic one. Local memory must be valid, and stay so as long as the [`Mode`] says. No Rust
/// reference may cover the remote memory until the operation is complete.
#[derive(Clone)]
pub struct Context {
    /// By rank. It is a cache, and is empty if every operation must be routed.
    windows: Arc<[Window]>,
    /// The same for 64-bit atomics, which may belong to the NIC even on this node.
    wide_atomic_windows: Arc<[Window]>,
    /// Whether `fence` and `quiet` have nothing to do but order this CPU's accesses.
    only_memory: bool,
    members: Members,
    rank: usize,
    domain: Domain,
    stream: Option<Arc<Stream>>,
    batch: Arc<Batch>,
    fabric: &'static Fabric,
}

impl Context {
    /// The default context.
    pub fn world(fabric: &'static Fabric) -> Context {
        let nic = fabric.transport().map_or(NicAtomics::None, |network| network.nic_atomics());
        let domain = Domain { one_node: fabric.node().len() == fabric.n_pes(), nic };
        Context::new(
            fabric,
            Members::world(fabric.n_pes()),
            domain,
            Stream::open(fabric, false),
            Batch::new(),
        )
    }

    /// The same stream, addressing `members`, of which this PE must be one.
    pub fn view(&self, members: Members) -> Context {
        Context::new(self.fabric, members, self.domain, self.stream.clone(), self.batch.clone())
    }

    /// A new stream to the same PEs. With `node_domain`, the PEs are on one node, and its atomics need be
    /// atomic only against contexts that say the same.
    ///
    /// # Safety
    /// One thread at a time may use an `exclusive` one, even for a fence or a quiet.
    pub unsafe fn fork(&self, exclusive: bool, node_domain: bool) -> Context {
        Context {
            windows: self.windows.clone(),
            wide_atomic_windows: if node_domain { &self.windows } else { &self.wide_atomic_windows }.clone(),
            members: self.members.clone(),
            domain: Domain { one_node: self.domain.one_node || node_domain, ..self.domain },
            stream: Stream::open(self.fabric, exclusive),
            batch: Batch::new(),
            ..*self
        }
    }

    fn new(
        fabric: &'static Fabric,
        members: Members,
        domain: Domain,
        stream: Option<Arc<Stream>>,
        batch: Arc<Batch>,
    ) -> Context {
        let window = |pe| Window(fabric.window(pe).unwrap_or_default());
        let windows: Arc<[Window]> =
            members.iter().filter(|_| !activity::is_observed()).map(window).collect();
        let by_cpu = domain.executor(Width::W64, true) == Executor::CallerCpu;
        Context {
            wide_atomic_windows: if by_cpu { windows.clone() } else { Arc::default() },
            windows,
            only_memory: stream.is_none() && !activity::is_observed(),
            rank: members.rank_of(fabric.my_pe()).expect("a context addresses its own PE"),
            members,
            domain,
            stream,
            batch,
            fabric,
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

    /// The address of `pe`'s offset `at`, if a put or a get there is only a [`copy`].
    #[inline(always)]
    pub fn near(&self, at: usize, pe: usize) -> Option<*mut u8> {
        look_up(&self.windows, at, pe)
    }

    /// The address of `pe`'s word at offset `at`, if an atomic there is only [`Amo::execute`].
    #[inline(always)]
    pub fn near_word(&self, at: usize, width: Width, pe: usize) -> Option<*mut u8> {
        look_up(if width == Width::W64 { &self.wide_atomic_windows } else { &self.windows }, at, pe)
    }

    /// Whether a session holds back the atomics that fetch nothing.
    #[inline(always)]
    pub fn is_batching(&self) -> bool {
        self.batch.is_open()
    }

    /// Whether a fence or a quiet is now only an instruction of this CPU.
    #[inline(always)]
    pub fn is_direct(&self) -> bool {
        self.only_memory && !self.is_batching()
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
            self.batch.open()
        } else {
            self.batch.close()
        }
        if let Some(stream) = &self.stream {
            stream.lane.set_batching(batching);
        }
    }
}

#[allow(clippy::missing_safety_doc, reason = "the type's documentation has it")]
impl Context {
    /// Copies `len` bytes to `pe`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(dest) => copy::bytes(dest, source, len),
                None => self.put_routed(call, at, source, len, pe, mode),
            }
        }
    }

    /// Copies `len` bytes from `pe`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        len: usize,
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::bytes(dest, source, len),
                None => self.get_routed(call, dest, at, len, pe, mode),
            }
        }
    }

    /// Writes one value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<T: Pod>(&self, call: &'static str, at: usize, value: T, pe: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(dest) => copy::store(dest.cast(), value),
                None => self.store_routed(call, at, value, pe),
            }
        }
    }

    /// Reads one value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T: Pod>(&self, call: &'static str, at: usize, pe: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::load(source.cast()),
                None => self.load_routed(call, at, pe),
            }
        }
    }

    /// Copies blocks to `pe`.
    #[inline]
    #[track_caller]
    pub unsafe fn put_strided(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(dest) => copy::strided(dest, source, strides),
                None => self.put_strided_routed(call, at, source, strides, pe),
            }
        }
    }

    /// Copies blocks from `pe`.
    #[inline]
    #[track_caller]
    pub unsafe fn get_strided(
        &self,
        call: &'static str,
        dest: *mut u8,
        at: usize,
        strides: Strides,
        pe: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe) {
                Some(source) => copy::strided(dest, source, strides),
                None => self.get_strided_routed(call, dest, at, strides, pe),
            }
        }
    }

    /// Copies `len` bytes to `pe`, and then applies `signal` to the 64-bit word at its offset.
    #[inline(always)]
    #[track_caller]
    #[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
    pub unsafe fn put_signal(
        &self,
        call: &'static str,
        at: usize,
        source: *const u8,
        len: usize,
        signal: (usize, Amo),
        pe: usize,
        mode: Mode,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near(at, pe).zip(self.near_word(signal.0, Width::W64, pe)) {
                Some((dest, word)) => {
                    copy::bytes(dest, source, len);
                    signal.1.execute(word);
                }
                None => self.put_signal_routed(call, at, source, len, signal, pe, mode),
            }
        }
    }

    /// Executes an atomic, and waits for the old value.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fetch(&self, call: &'static str, at: usize, amo: Amo, pe: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near_word(at, amo.width, pe) {
                Some(word) if !self.batch.is_open() => amo.execute(word),
                _ => self.fetch_routed(call, at, amo, pe),
            }
        }
    }

    /// Starts an atomic. Unless `old` is null, the old value is there after the next quiet.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn update(&self, call: &'static str, at: usize, amo: Amo, pe: usize, old: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.near_word(at, amo.width, pe) {
                Some(word) if old.is_null() && amo.op != Op::CompareSwap && self.batch.is_open() => {
                    self.batch.defer(word, amo.op, amo.width, amo.operand);
                }
                Some(word) => execute_into(amo, word, old),
                None => self.update_routed(call, at, amo, pe, old),
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // The list of open sessions holds the other reference.
        if Arc::strong_count(&self.batch) <= 2 {
            self.batch.close_any();
        }
    }
}

#[inline(always)]
fn look_up(windows: &[Window], at: usize, pe: usize) -> Option<*mut u8> {
    let window = windows.get(pe)?.0;
    (!window.is_null() && at < UNMAPPED).then(|| window.wrapping_add(at))
}

#[inline(always)]
unsafe fn execute_into(amo: Amo, word: *mut u8, old: *mut u8) {
    // SAFETY: the promise made to `update`.
    unsafe {
        let value = amo.execute(word);
        if !old.is_null() {
            amo.width.write(old, value);
        }
    }
}

impl Stream {
    fn open(fabric: &'static Fabric, exclusive: bool) -> Option<Arc<Stream>> {
        let lane = fabric.transport()?.lane(exclusive);
        Some(Arc::new(Stream { lane, looped: AtomicU64::new(0), settled: AtomicU64::new(0) }))
    }
}
