//! The memory that the PEs of a node share.

use crate::layout::{self, Layout, MAX_ALIGN};
use rustix::fs::{self, FallocateFlags, MemfdFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// One sparse `memfd` with a window for each PE of the node, mapped whole until the process ends.
/// A page costs memory once it is touched, and faults until [`NodeMemory::open`] has covered it.
pub struct NodeMemory {
    file: OwnedFd,
    base: *mut u8,
    stride: usize,
    pes: usize,
    /// This PE's place on the node.
    own: usize,
}

// SAFETY: the fields never change, and the methods only compute addresses or call the kernel.
unsafe impl Send for NodeMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for NodeMemory {}

impl NodeMemory {
    /// Creates the file for a node of `pes`. It has no name, so it goes when the last PE does.
    pub fn create_file(layout: Layout, pes: usize) -> io::Result<OwnedFd> {
        let file = fs::memfd_create("oxshmem", MemfdFlags::CLOEXEC)?;
        fs::ftruncate(&file, layout.stride() as u64 * pes as u64)?;
        Ok(file)
    }

    /// Maps a node's file, for its PE number `own`.
    pub fn map(file: OwnedFd, layout: Layout, pes: usize, own: usize) -> io::Result<NodeMemory> {
        let len = layout.stride() * pes;
        let base = layout::reserve(len + MAX_ALIGN)?.map_addr(|start| start.next_multiple_of(MAX_ALIGN));
        // SAFETY: the range lies inside the reservation just made.
        unsafe {
            mm::mmap(
                base,
                len,
                ProtFlags::empty(),
                MapFlags::SHARED | MapFlags::FIXED | MapFlags::NORESERVE,
                &file,
                0,
            )?;
            // A core dump would otherwise fault in every page of every window.
            mm::madvise(base, len, Advice::LinuxDontDump)?;
        }
        Ok(NodeMemory { file, base: base.cast(), stride: layout.stride(), pes, own })
    }

    /// The window of the node's PE number `index`.
    #[inline]
    pub fn window(&self, index: usize) -> *mut u8 {
        self.base.wrapping_add(index * self.stride)
    }

    /// This PE's window.
    #[inline]
    pub fn own_window(&self) -> *mut u8 {
        self.window(self.own)
    }

    /// The file, and the position in it of offset `at` in this PE's window.
    pub fn position(&self, at: usize) -> (BorrowedFd<'_>, u64) {
        (self.file.as_fd(), (self.own * self.stride + at) as u64)
    }

    /// Makes a page-aligned range of offsets readable and writable in every window.
    pub fn open(&self, range: Range<usize>) -> io::Result<()> {
        assert!(range.end <= self.stride);
        let part = |index| self.window(index).wrapping_add(range.start).cast();
        // SAFETY: the range lies inside the windows, and only gains access.
        unsafe {
            for index in 0..self.pes {
                mm::mprotect(part(index), range.len(), MprotectFlags::READ | MprotectFlags::WRITE)?;
            }
            mm::madvise(part(self.own), range.len(), Advice::LinuxDoDump)?;
        }
        Ok(())
    }

    /// Zeroes a range of this PE's window, and gives its whole pages back to the kernel.
    pub fn discard(&self, range: Range<usize>) -> io::Result<()> {
        let (file, position) = self.position(range.start);
        Ok(fs::fallocate(
            file,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            position,
            range.len() as u64,
        )?)
    }
}
