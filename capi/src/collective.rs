//! Collectives, on teams and on active sets. A `dest` must be symmetric, and a `source` may be any memory.
//!
//! Each routine erases its type in [`Buffers`], so that its body is compiled once for all types.

use crate::handle::{Team, invalid};
use crate::route::{locate_words, rank};
use crate::{Name, setup};
use bytemuck::Pod;
use shmem::op::{Operator, Sum};
use shmem::raw::{self, Call, Collectives, Element, Kind, Reduction, Scan, Site};
use std::ffi::{c_int, c_long};
use std::ptr;

/// The PEs that a collective runs on.
pub trait Group: Copy {
    /// Whether a broadcast writes the root's `dest`.
    const WRITES_ROOT: bool;

    unsafe fn collectives<'a>(self, name: Name) -> &'a Collectives;
}

impl Group for Team {
    const WRITES_ROOT: bool = true;

    #[inline(always)]
    unsafe fn collectives<'a>(self, name: Name) -> &'a Collectives {
        // SAFETY: the caller's promise.
        unsafe { self.get(name) }.unwrap_or_else(|| invalid(name, "team is SHMEM_TEAM_INVALID"))
    }
}

/// `PE_start`, `logPE_stride` and `PE_size`, and `pSync`.
#[derive(Clone, Copy)]
pub struct ActiveSet(pub [c_int; 3], pub *mut c_long);

impl Group for ActiveSet {
    const WRITES_ROOT: bool = false;

    #[inline(always)]
    unsafe fn collectives<'a>(self, name: Name) -> &'a Collectives {
        // Threads that use one set at once have different `pSync` arrays.
        let channel = setup::is_thread_multiple().then(|| locate_words(name, self.1, 1));
        // SAFETY: the caller's promise.
        unsafe { raw::runtime(name).active_set(Site::named(name), self.0, channel) }
    }
}

/// A call's arguments, with their type erased.
#[derive(Clone, Copy)]
struct Buffers {
    site: Site,
    element: Element,
    /// The size of an element.
    size: usize,
    dest: *mut u8,
    source: *const u8,
}

impl Buffers {
    #[inline(always)]
    fn new<T: 'static>(name: Name, dest: *mut T, source: *const T) -> Buffers {
        let (site, element) = (Site::named(name), Element::of::<T>());
        Buffers { site, element, size: size_of::<T>(), dest: dest.cast(), source: source.cast() }
    }

    /// The bytes in `count` elements.
    #[inline(always)]
    fn len(self, count: usize) -> usize {
        raw::byte_len(self.site.name, count, self.size)
    }

    /// The bytes in a block of `len` for each member.
    #[inline(always)]
    fn for_all(self, team: &Collectives, len: usize) -> usize {
        len.saturating_mul(team.members().len())
    }

    /// `dest`, checked for `len` bytes.
    #[inline(always)]
    fn dest(self, len: usize) -> *mut u8 {
        raw::locate(self.site.name, self.dest, len);
        self.dest
    }

    /// `source`, checked for `len` bytes as far as is possible.
    #[inline(always)]
    fn source(self, len: usize) -> *const u8 {
        if self.source.is_null() || raw::try_locate(self.source, 1).is_some() {
            raw::locate(self.site.name, self.source, len);
        }
        self.source
    }
}

#[inline(always)]
pub unsafe fn sync(name: Name, group: impl Group) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { group.collectives(name) }.sync(Call::new(Site::named(name), Kind::Barrier, 0, 0));
    0
}

#[inline(always)]
pub unsafe fn barrier(name: Name, group: impl Group) {
    raw::activity::during(name, None, 0, || {
        raw::context(name).drain(name);
        // SAFETY: the caller's promise.
        unsafe { sync(name, group) };
    });
}

#[inline(always)]
pub unsafe fn broadcast<T: 'static>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    count: usize,
    root: c_int,
) -> c_int {
    #[inline(never)]
    unsafe fn run<G: Group>(group: G, call: Buffers, count: usize, root: usize) {
        // SAFETY: the caller's promise.
        let (team, len) = (unsafe { group.collectives(call.site.name) }, call.len(count));
        let is_root = team.rank() == root;
        let dest = if is_root && !G::WRITES_ROOT { ptr::null_mut() } else { call.dest(len) };
        let source = call.source(if is_root { len } else { 0 });
        // SAFETY: the caller's promise.
        unsafe { team.broadcast(call.site, call.element, dest, source, len, root) };
    }
    // SAFETY: the caller's promise.
    unsafe { run(group, Buffers::new(name, dest, source), count, rank(root)) };
    0
}

#[inline(always)]
pub unsafe fn collect<T: 'static>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    count: usize,
) -> c_int {
    #[inline(never)]
    unsafe fn run(group: impl Group, call: Buffers, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let (team, len) = (group.collectives(call.site.name), call.len(count));
            team.collect(call.site, call.element, |total| call.dest(total), call.source(len), len);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { run(group, Buffers::new(name, dest, source), count) };
    0
}

#[inline(always)]
pub unsafe fn fcollect<T: 'static>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    count: usize,
) -> c_int {
    #[inline(never)]
    unsafe fn run(group: impl Group, call: Buffers, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let (team, len) = (group.collectives(call.site.name), call.len(count));
            team.fcollect(call.site, call.element, call.dest(call.for_all(team, len)), call.source(len), len);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { run(group, Buffers::new(name, dest, source), count) };
    0
}

#[inline(always)]
pub unsafe fn alltoall<T: 'static>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    count: usize,
) -> c_int {
    #[inline(never)]
    unsafe fn run(group: impl Group, call: Buffers, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let (team, len) = (group.collectives(call.site.name), call.len(count));
            let total = call.for_all(team, len);
            team.alltoall(call.site, call.element, call.dest(total), call.source(total), len);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { run(group, Buffers::new(name, dest, source), count) };
    0
}

#[inline(always)]
pub unsafe fn alltoalls<T: 'static>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    strides: [isize; 2],
    count: usize,
) -> c_int {
    #[inline(never)]
    unsafe fn run(group: impl Group, call: Buffers, [dest, source]: [isize; 2], count: usize) {
        // SAFETY: the caller's promise.
        let team = unsafe { group.collectives(call.site.name) };
        let strides =
            raw::byte_strides(call.site.name, dest, source, 1, call.for_all(team, count), call.size);
        let span = |stride| strides.span(stride).unwrap_or(usize::MAX);
        let (dest, source) = (call.dest(span(strides.dest)), call.source(span(strides.source)));
        // SAFETY: the caller's promise.
        unsafe { team.alltoalls(call.site, call.element, dest, source, strides) };
    }
    // SAFETY: the caller's promise.
    unsafe { run(group, Buffers::new(name, dest, source), strides, count) };
    0
}

/// A reduction, or with `scan` a scan.
#[inline(never)]
unsafe fn fold(group: impl Group, call: Buffers, count: usize, by: &Reduction, scan: Option<Scan>) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let (team, len) = (group.collectives(call.site.name), call.len(count));
        let (dest, source) = (call.dest(len), call.source(len));
        match scan {
            None => team.reduce(call.site, by, dest, source, len),
            Some(scan) => team.scan(call.site, by, scan, dest, source, len),
        }
    }
    0
}

#[inline(always)]
pub unsafe fn reduce<T: Pod>(
    name: Name,
    group: impl Group,
    dest: *mut T,
    source: *const T,
    count: usize,
    operator: impl Operator<T>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { fold(group, Buffers::new(name, dest, source), count, &Reduction::new(&operator), None) }
}

#[inline(always)]
pub unsafe fn to_all<T: Pod>(
    name: Name,
    set: ActiveSet,
    dest: *mut T,
    source: *const T,
    count: c_int,
    operator: impl Operator<T>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        reduce(name, set, dest, source, count.try_into().unwrap_or_else(|_| negative(name, count)), operator)
    };
}

#[inline(always)]
pub unsafe fn scan<T: Pod>(
    name: Name,
    team: Team,
    dest: *mut T,
    source: *const T,
    count: usize,
    scan: Scan,
) -> c_int
where
    Sum: Operator<T>,
{
    // SAFETY: the caller's promise.
    unsafe { fold(team, Buffers::new(name, dest, source), count, &Reduction::new::<T, _>(&Sum), Some(scan)) }
}

#[cold]
fn negative(name: Name, count: c_int) -> ! {
    raw::fail(&format!("{name}: a count of {count} is not valid; it must be at least 0"))
}
