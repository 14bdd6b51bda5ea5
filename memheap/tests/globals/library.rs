//! The library that the tests' C programs link: `Globals` and `private_in_children`, callable from C.

use std::ffi::c_int;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicUsize;

use oxshmem_memheap::{Globals, private_in_children};

/// Prints any error, and gives C's status.
fn status(result: io::Result<()>) -> c_int {
    result.inspect_err(|error| eprintln!("{error}")).map_or(-1, |()| 0)
}

/// Stores the range of the globals, and says whether they can move.
#[unsafe(no_mangle)]
extern "C" fn globals_find(base: &mut *mut u8, len: &mut usize) -> bool {
    let globals = Globals::find();
    (*base, *len) = (globals.base, globals.len);
    globals.movable
}

#[unsafe(no_mangle)]
unsafe extern "C" fn globals_move(file: BorrowedFd, offset: u64) -> c_int {
    // SAFETY: the C caller keeps the contract.
    status(unsafe { Globals::find().move_onto(file, offset) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn heap_protect(
    base: *mut u8,
    len: usize,
    live: &'static AtomicUsize,
    file: BorrowedFd,
    offset: u64,
) -> c_int {
    // SAFETY: the C caller keeps the contract.
    status(unsafe { private_in_children(base, len, live, file, offset) })
}
