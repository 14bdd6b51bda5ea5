//! Keeping a forked child's writes out of its parent's shared memory.
//!
//! Until its handler has run, a child still shares the globals with a parent that runs on, and this
//! module's statics may be among them. So the parent prepares everything that the child needs, and
//! passes it in a thread-local. The handlers never allocate: an allocator's own handler may hold its locks.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{io, iter, ptr, slice};

use rustix::fs::{SeekFrom, Stat, fstat, seek};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::image::Image;
use super::pages::{BlockedSignals, Mapping, READ_WRITE, pointer};

/// The moved globals, and the newest of a list of heaps. Both are leaked, and null in a child.
static GLOBALS: AtomicPtr<Moved> = AtomicPtr::new(ptr::null_mut());
static HEAPS: AtomicPtr<Heap> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The fork that this thread is in. With no destructor it also works while the thread exits.
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

/// Handlers that were installed first prepare last and run first in the child. Installing ours at load
/// time lets the program's own handlers write globals.
#[used]
#[unsafe(link_section = ".init_array.00099")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        // A failure is reported to the first caller that needs the handlers.
        let _ = install_handlers();
    }
    at_load
};

fn install_handlers() -> io::Result<()> {
    static STATUS: OnceLock<i32> = OnceLock::new();
    // SAFETY: the C library removes the handlers if this library is unloaded.
    match *STATUS.get_or_init(|| unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) }) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// Where in which file a range of memory is kept.
pub struct Backing {
    file: OwnedFd,
    identity: Stat,
    offset: u64,
}

impl Backing {
    pub fn new(file: BorrowedFd, offset: u64) -> io::Result<Backing> {
        Ok(Backing { file: file.try_clone_to_owned()?, identity: fstat(file)?, offset })
    }

    /// The file, unless the program has closed our descriptor and perhaps reused its number.
    fn file(&self) -> io::Result<BorrowedFd<'_>> {
        let now = fstat(&self.file)?;
        let same = (now.st_dev, now.st_ino) == (self.identity.st_dev, self.identity.st_ino);
        if same { Ok(self.file.as_fd()) } else { Err(Errno::BADF.into()) }
    }

    /// A private copy of the first `len` bytes, with the same holes.
    fn copy(&self, len: usize) -> io::Result<Mapping> {
        let (file, copy) = (self.file()?, Mapping::private(len)?);
        // SAFETY: the mapping is new and ours.
        let bytes = unsafe { slice::from_raw_parts_mut(pointer::<u8>(copy.address), len) };
        let origin = self.offset;
        // Other processes move the file's position, so only the result of a seek counts.
        let find = |place| match seek(file, place) {
            Ok(found) => Ok(usize::try_from(found - origin).map_or(len, |at| at.min(len))),
            Err(Errno::NXIO) => Ok(len),
            Err(error) => Err(error),
        };
        let mut at = 0;
        loop {
            at = find(SeekFrom::Data(origin + at as u64))?;
            if at == len {
                return Ok(copy);
            }
            let end = find(SeekFrom::Hole(origin + at as u64))?;
            while at < end {
                match rustix::io::pread(file, &mut bytes[at..end], origin + at as u64)? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    read => at += read,
                }
            }
        }
    }
}

/// Globals that are on a file.
pub struct Moved {
    pub image: Image,
    backing: Backing,
    /// How many of the image's spans have moved.
    spans: AtomicUsize,
}

impl Moved {
    pub fn count_span(&self) {
        self.spans.fetch_add(1, Relaxed);
    }

    /// The pages that are shared.
    fn shared(&self) -> impl Iterator<Item = Range<usize>> {
        let moved = &self.image.spans[..self.spans.load(Relaxed)];
        moved.iter().filter(|span| span.writable).map(|span| span.pages.clone())
    }

    /// A private copy of the image's whole range.
    fn snapshot(&self) -> io::Result<Mapping> {
        for pages in self.shared() {
            // After `ibv_fork_init`, registering these pages withholds them from children, which then
            // crash in the linkage table before any handler runs. Shared pages need no such care.
            // SAFETY: changes only what a child inherits.
            unsafe { mm::madvise(pointer(pages.start), pages.len(), Advice::LinuxDoFork) }?;
        }
        self.backing.copy(self.image.range().len())
    }
}

/// Gives children their own copy of the spans that the caller goes on to move and count.
pub fn protect_globals(image: Image, backing: Backing) -> io::Result<&'static Moved> {
    install_handlers()?;
    if !GLOBALS.load(Relaxed).is_null() {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "the globals have been moved before"));
    }
    let moved = &*Box::leak(Box::new(Moved { image, backing, spans: AtomicUsize::new(0) }));
    // Globals move while there is one thread, so nothing needs ordering.
    GLOBALS.store(ptr::from_ref(moved).cast_mut(), Relaxed);
    Ok(moved)
}

struct Heap {
    base: usize,
    len: usize,
    live: &'static AtomicUsize,
    backing: Backing,
    older: *const Heap,
}

impl Heap {
    /// # Safety
    ///
    /// Only for a forked child.
    unsafe fn make_private(&self) -> io::Result<()> {
        let live = self.live.load(Relaxed).min(self.len);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the range is reserved for this heap, and its live part keeps its contents.
        unsafe {
            mm::mmap_anonymous(pointer(self.base), self.len, ProtFlags::empty(), flags)?;
            if live > 0 {
                mm::mmap(
                    pointer(self.base),
                    live,
                    READ_WRITE,
                    flags,
                    self.backing.file()?,
                    self.backing.offset,
                )?;
            }
        }
        Ok(())
    }
}

/// Makes a shared mapping of `file` at `offset` copy-on-write in every child of `fork`.
///
/// The child can read and write the first `live` bytes, as counted at the fork, and the rest of the
/// `len` bytes are inaccessible to it. Its writes stay its own. Nothing is copied at the fork, so what
/// it sees is not a snapshot: until it writes a page, it sees what its parent and other PEs write there.
///
/// It may be called for any number of ranges, and `file` may be closed afterwards.
///
/// # Errors
///
/// If the process is out of descriptors or memory.
///
/// # Safety
///
/// The range must be page-aligned and stay reserved for this mapping until the process ends, and the
/// library that holds this code must stay loaded.
pub unsafe fn private_in_children(
    base: *mut u8,
    len: usize,
    live: &'static AtomicUsize,
    file: BorrowedFd,
    offset: u64,
) -> io::Result<()> {
    install_handlers()?;
    let backing = Backing::new(file, offset)?;
    let heap = Heap { base: base.expose_provenance(), len, live, backing, older: ptr::null() };
    let heap = Box::into_raw(Box::new(heap));
    // Pairs with the load in `prepare`, and with other threads' updates here. The closure never refuses.
    let _ = HEAPS.fetch_update(AcqRel, Acquire, |older| {
        // SAFETY: no other thread sees `heap` until the exchange succeeds.
        unsafe { (*heap).older = older };
        Some(heap)
    });
    Ok(())
}

/// What a child needs to stop sharing memory.
struct Fork {
    globals: Option<(&'static Moved, io::Result<Mapping>)>,
    heaps: Option<&'static Heap>,
    /// A signal handler in the child could write shared globals.
    _signals: BlockedSignals,
}

impl Fork {
    /// # Safety
    ///
    /// Only for a forked child.
    unsafe fn make_private(self) -> io::Result<()> {
        if let Some((moved, snapshot)) = self.globals {
            let snapshot = snapshot?;
            for pages in moved.shared() {
                let from = pages.start - moved.image.range().start;
                // SAFETY: the copy is of those pages, from the moment of the fork.
                unsafe { snapshot.replace(from, pages) }?;
            }
        }
        // SAFETY: heaps are leaked, and never change once listed.
        for heap in iter::successors(self.heaps, |heap| unsafe { heap.older.as_ref() }) {
            // SAFETY: this is a child.
            unsafe { heap.make_private() }?;
        }
        // The child's own children inherit private memory.
        GLOBALS.store(ptr::null_mut(), Relaxed);
        HEAPS.store(ptr::null_mut(), Relaxed);
        Ok(())
    }
}

extern "C" fn prepare() {
    // SAFETY: both are null or leaked. The second load pairs with the update in `private_in_children`.
    let (globals, heaps) = unsafe { (GLOBALS.load(Relaxed).as_ref(), HEAPS.load(Acquire).as_ref()) };
    if globals.is_some() || heaps.is_some() {
        let _signals = BlockedSignals::new();
        let globals = globals.map(|moved| (moved, moved.snapshot()));
        FORK.set(Some(ManuallyDrop::new(Fork { globals, heaps, _signals })));
    }
}

extern "C" fn parent() {
    drop(FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn child() {
    let Some(fork) = FORK.take().map(ManuallyDrop::into_inner) else { return };
    // SAFETY: this is the child.
    if unsafe { fork.make_private() }.is_err() {
        // Running on could corrupt the parent, and so could an allocation or a lock.
        let line = "oxshmem: a forked child cannot get its own copy of symmetric memory, for lack of address \
                    space or because the program closed the library's descriptors; use posix_spawn\n";
        // SAFETY: writes a string, then ends the process without running its handlers.
        unsafe {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
            libc::_exit(libc::EXIT_FAILURE);
        }
    }
}
