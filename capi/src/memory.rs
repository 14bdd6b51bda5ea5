//! The symmetric heap, and questions about symmetric addresses.

use crate::Name;
use crate::handle::Team;
use crate::route::rank;
use shmem::raw::{self, Element, Site};
use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::ptr;

/// Enough for any C type.
const ALIGN: usize = 16;

/// Many programs use a block unchecked, so PE 0 says why there is none.
pub fn block_or_null(name: Name, block: shmem::Result<*mut u8>) -> *mut c_void {
    if let (Err(error), 0) = (&block, raw::context(name).rank()) {
        // The program has the null pointer whether or not stderr is open.
        let _ = io::stderr().write_all(format!("oxshmem: {name} returns NULL: {error}\n").as_bytes());
    }
    block.unwrap_or_default().cast()
}

unsafe fn allocate(name: Name, size: usize, alignment: usize, zeroed: bool) -> *mut c_void {
    let runtime = raw::runtime(name);
    if size == 0 {
        return ptr::null_mut();
    }
    // SAFETY: the caller's promise.
    block_or_null(name, unsafe {
        runtime.allocate(Site::named(name), Element::UNTYPED, size, alignment, zeroed)
    })
}

pub unsafe fn malloc(name: Name, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { allocate(name, size, ALIGN, false) }
}

pub unsafe fn calloc(name: Name, count: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { allocate(name, count.saturating_mul(size), ALIGN, true) }
}

pub unsafe fn align(name: Name, alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { allocate(name, size, alignment, false) }
}

pub unsafe fn realloc(name: Name, block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe {
        if block.is_null() {
            malloc(name, size)
        } else if size == 0 {
            free(name, block);
            ptr::null_mut()
        } else {
            block_or_null(name, raw::runtime(name).reallocate(Site::named(name), block.cast(), size))
        }
    }
}

pub unsafe fn free(name: Name, block: *mut c_void) {
    if !block.is_null() {
        // SAFETY: the caller's promise.
        unsafe { raw::runtime(name).free(Site::named(name), block.cast()) };
    }
}

pub fn pe_accessible(name: Name, pe: c_int) -> c_int {
    (rank(pe) < raw::context(name).members().len()).into()
}

pub fn addr_accessible(name: Name, address: *const c_void, pe: c_int) -> c_int {
    pe_accessible(name, pe) & c_int::from(raw::try_locate(address.cast(), 1).is_some())
}

pub unsafe fn pointer(name: Name, team: Team, address: *const c_void, pe: c_int) -> *mut c_void {
    let mapped = |team: &raw::Team| {
        let (at, world_pe) = (raw::try_locate(address.cast(), 1)?, team.members().world_pe(rank(pe))?);
        // A PE has its own globals at two addresses, and the program knows this one.
        if rank(pe) == team.rank() {
            return Some(address.cast_mut());
        }
        Some(team.context().fabric().mapped(at, world_pe)?.cast())
    };
    // SAFETY: the caller's promise.
    unsafe { team.get(name) }.and_then(mapped).unwrap_or_default()
}
