//! Locks.

use crate::Name;
use crate::route::locate_words;
use shmem::raw::{self, Site, Width};
use std::ffi::{c_int, c_long};

const WIDTH: Width = Width::of::<c_long>();

pub unsafe fn set(name: Name, lock: *mut c_long) {
    // SAFETY: the caller's promise, and `locate_words` checks the rest.
    unsafe { raw::lock::set(raw::context(name), Site::named(name), locate_words(name, lock, 1), WIDTH) }
}

/// Zero means that the caller has the lock.
pub unsafe fn test(name: Name, lock: *mut c_long) -> c_int {
    // SAFETY: the caller's promise, and `locate_words` checks the rest.
    (!unsafe { raw::lock::test(raw::context(name), name, locate_words(name, lock, 1), WIDTH) }).into()
}

pub unsafe fn clear(name: Name, lock: *mut c_long) {
    // SAFETY: the caller's promise, and `locate_words` checks the rest.
    unsafe { raw::lock::clear(raw::context(name), name, locate_words(name, lock, 1), WIDTH) }
}
