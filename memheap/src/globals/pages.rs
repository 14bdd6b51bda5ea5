//! Copying and replacing the pages of a running program.
//!
//! AddressSanitizer keeps forbidden zones between globals and checks the arguments of `memcpy`,
//! `memcmp` and `write`, so globals are read by volatile loads. valgrind objects to a branch on
//! uninitialised padding, so a page's contents are examined only when the kernel cannot say whether
//! it was touched.

use std::ffi::c_long;
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;

use super::image::Span;

pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The unit of volatile access.
type Chunk = [u64; 16];

/// A pointer to memory that the loader or the kernel mapped.
pub fn pointer<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}

/// Copies a span to `file` at `offset` and, if it is writable, maps the copy in its place.
///
/// # Safety
///
/// The span must be mapped, and nothing may write it meanwhile.
pub unsafe fn move_span(span: &Span, file: BorrowedFd, offset: u64) -> io::Result<()> {
    let copy = Mapping::shared(span.pages.len(), file, offset)?;
    let copy_page = |page: usize| {
        let to = copy.address + (page - span.pages.start);
        for at in (0..page_size()).step_by(size_of::<Chunk>()) {
            // SAFETY: the page is the span's, and `copy` is as long as the span.
            unsafe { pointer::<Chunk>(to + at).write_volatile(pointer::<Chunk>(page + at).read_volatile()) }
        }
    };
    (span.pages.start..span.zeros_from).step_by(page_size()).for_each(copy_page);
    let zeros = span.zeros_from..span.pages.end;
    match PageMap::open() {
        Some(map) => map.each_touched(zeros, copy_page)?,
        // SAFETY: the page is the span's.
        None => zeros.step_by(page_size()).filter(|&page| unsafe { !is_zero(page) }).for_each(copy_page),
    }
    if span.writable {
        // SAFETY: the copy holds what the span does.
        unsafe { copy.replace(0, span.pages.clone()) }?;
    }
    Ok(())
}

/// # Safety
///
/// The page must be readable.
unsafe fn is_zero(page: usize) -> bool {
    (page..page + page_size()).step_by(size_of::<Chunk>()).all(|at| {
        // SAFETY: within the page.
        unsafe { pointer::<Chunk>(at).read_volatile() == [0; 16] }
    })
}

/// The kernel's list of this process's pages. Unlike `mincore`, it includes those in swap.
struct PageMap(File);

impl PageMap {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;

    /// `None` unless the list shows a new page being touched: an emulator shows its host's addresses.
    fn open() -> Option<PageMap> {
        let map = PageMap(File::open("/proc/self/pagemap").ok()?);
        let probe = Mapping::private(page_size()).ok()?;
        let touched = || {
            let mut seen = false;
            map.each_touched(probe.address..probe.address + probe.len, |_| seen = true).ok().map(|()| seen)
        };
        let before = touched()?;
        // SAFETY: the page is ours.
        unsafe { pointer::<u8>(probe.address).write_volatile(1) };
        (!before && touched()?).then_some(map)
    }

    fn each_touched(&self, range: Range<usize>, mut visit: impl FnMut(usize)) -> io::Result<()> {
        let pages = range.start / page_size()..range.end / page_size();
        let mut buffer = [[0; 8]; 512];
        for first in pages.clone().step_by(buffer.len()) {
            let count = buffer.len().min(pages.end - first);
            self.0.read_exact_at(buffer[..count].as_flattened_mut(), first as u64 * 8)?;
            for (page, entry) in (first..).zip(&buffer[..count]) {
                if u64::from_ne_bytes(*entry) & Self::PRESENT_OR_SWAPPED != 0 {
                    visit(page * page_size());
                }
            }
        }
        Ok(())
    }
}

/// Readable and writable pages, unmapped on drop.
pub struct Mapping {
    pub address: usize,
    pub len: usize,
}

impl Mapping {
    pub fn private(len: usize) -> io::Result<Mapping> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, READ_WRITE, flags) }?;
        Ok(Mapping { address: start.expose_provenance(), len })
    }

    fn shared(len: usize, file: BorrowedFd, offset: u64) -> io::Result<Mapping> {
        // SAFETY: a new mapping at an address of the kernel's choice.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, READ_WRITE, MapFlags::SHARED, file, offset) }?;
        Ok(Mapping { address: start.expose_provenance(), len })
    }

    /// Moves pages from byte `from` of this mapping to `pages`, in one step.
    ///
    /// # Safety
    ///
    /// They must lie within the mapping, and hold what the program expects to find at `pages`.
    /// Nothing may be mapped in the gap they leave until this mapping is dropped.
    pub unsafe fn replace(&self, from: usize, pages: Range<usize>) -> io::Result<()> {
        let (from, len, flags) =
            (self.address + from, pages.len(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // rustix's `mremap_fixed` passes the wrong flag on powerpc64, and sanitizers replace libc's.
        // SAFETY: the source is ours, and the caller vouches for the destination.
        match unsafe { libc::syscall(libc::SYS_mremap, from, len, len, c_long::from(flags), pages.start) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range holds only our pages, and gaps where some have moved away.
        let _ = unsafe { mm::munmap(pointer(self.address), self.len) };
    }
}

/// Holds back this thread's signals until dropped.
pub struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub fn new() -> BlockedSignals {
        let [mut all, mut before] = [MaybeUninit::zeroed(); 2];
        // SAFETY: both are signal sets, for which zeros are valid.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
            BlockedSignals(before.assume_init())
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from the same call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
