//! A C program's global variables as a symmetric segment.
//!
//! [`Globals::move_onto`] swaps the pages under `.data` and `.bss` for pages of a file that other PEs
//! can map. This library's own statics, and those of an allocator or sanitizer, may be on those pages,
//! so between the copy and the swap nothing may allocate, write a static or handle a signal.

mod fork;
mod image;
mod pages;

use std::os::fd::BorrowedFd;
use std::{fs, io};

pub use fork::private_in_children;
use image::Image;

/// The pages that hold the executable's `.data` and `.bss`.
///
/// Most executables have one writable segment. Where there are several, as with `-mcmodel=medium`,
/// the range runs from the first to the last, and may have read-only or unmapped pages in between.
#[derive(Clone, Copy, Debug)]
pub struct Globals {
    /// The first page.
    pub base: *mut u8,
    /// The length in bytes, a whole number of pages.
    pub len: usize,
    /// Whether [`move_onto`](Self::move_onto) may be called. The program must have one thread, since
    /// another's writes would be lost, and be linked dynamically, since a static C library writes its
    /// globals in a forked child before any handler can make them private. It must also
    /// not have remapped any of its globals, changed their protection, or be using one as its stack.
    pub movable: bool,
}

// SAFETY: only the bounds of a range that belongs to the whole process.
unsafe impl Send for Globals {}
// SAFETY: as for `Send`.
unsafe impl Sync for Globals {}

impl Globals {
    /// Finds the globals of the executable, even when called from a shared library.
    pub fn find() -> Globals {
        let image = Image::of_executable();
        let range = image.range();
        // A coroutine's stack may be a global array, which would change as it was copied.
        let holds_stack = range.contains(&(&raw const image).addr());
        Globals {
            base: pages::pointer(range.start),
            len: range.len(),
            movable: image.dynamic && !holds_stack && one_thread() && image.is_as_loaded(),
        }
    }

    /// Copies the globals to `file` at `offset`, and maps that part of the file in their place.
    ///
    /// Pages of `.bss` that the program has not touched stay holes. Read-only pages within the range
    /// are copied but not replaced. The file's position is left meaningless, and `file` may be closed
    /// afterwards. A child of `fork` gets its own copy of the globals, taken just before the fork.
    ///
    /// # Errors
    ///
    /// If the globals are not [`movable`](Self::movable), were moved before, or do not fit in the
    /// file, or if a system call fails. The globals keep their values in every case.
    ///
    /// # Safety
    ///
    /// The process must still have one thread. `offset` must be page-aligned and start a hole of
    /// [`len`](Self::len) bytes that nothing else writes until this returns, and the file must never
    /// shrink. The library that holds this code must stay loaded.
    pub unsafe fn move_onto(&self, file: BorrowedFd, offset: u64) -> io::Result<()> {
        if !self.movable {
            let reason = "globals move only in a dynamically linked program with one thread, \
                          and only once, from pages that are as the loader left them";
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let size = rustix::fs::fstat(file)?.st_size.unsigned_abs();
        if size.saturating_sub(offset) < self.len as u64 {
            let reason = format!("{} bytes of globals do not fit at {offset} in a file of {size}", self.len);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        let image = Image::of_executable();
        let backing = fork::Backing::new(file, offset)?;
        let _signals = pages::BlockedSignals::new();
        // The handlers come first, so that they also cover a move that fails part-way.
        let moved = fork::protect_globals(image, backing)?;
        for span in &moved.image.spans {
            let offset = offset + (span.pages.start - self.base.addr()) as u64;
            // SAFETY: the span is the executable's, and no other thread or signal handler can write it.
            unsafe { pages::move_span(span, file, offset) }?;
            moved.count_span();
        }
        Ok(())
    }
}

fn one_thread() -> bool {
    // glibc knows if no thread was ever started, even under an emulator with threads of its own. The
    // kernel knows if they have all ended.
    // SAFETY: the name is a C string. Where the symbol exists it is a `char` that any thread may read.
    let never_more = unsafe {
        let flag = libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()).cast::<u8>();
        !flag.is_null() && flag.read() != 0
    };
    never_more || fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}
