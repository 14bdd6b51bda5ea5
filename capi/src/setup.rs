//! Starting, ending and describing the library.

use crate::constants::{SHMEM_THREAD_MULTIPLE, SHMEM_THREAD_SERIALIZED, SHMEM_THREAD_SINGLE};
use crate::{Name, handle};
use shmem::raw::{self, Language, Site};
use std::ffi::{c_char, c_int};
use std::process;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};

/// The highest level that an outstanding init has asked for. The library is always thread-safe.
static LEVEL: AtomicI32 = AtomicI32::new(SHMEM_THREAD_SINGLE);
/// The inits that have no finalize yet.
static INITS: AtomicU32 = AtomicU32::new(0);
/// The process that is the PE, or zero before the first init.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// These are negative before the first init. They outlast finalize, because programs print them after it.
static MY_PE: AtomicI32 = AtomicI32::new(-1);
static N_PES: AtomicI32 = AtomicI32::new(-1);

fn start(name: Name, level: c_int) {
    let fabric =
        raw::init(Language::C).unwrap_or_else(|error| raw::fail(&format!("{name}: {error}"))).fabric();
    MY_PE.store(fabric.my_pe() as c_int, Relaxed);
    N_PES.store(fabric.n_pes() as c_int, Relaxed);
    PROCESS.store(process::id(), Relaxed);
    LEVEL.fetch_max(level, Relaxed);
    INITS.fetch_add(1, Relaxed);
}

pub fn init(name: Name) {
    start(name, SHMEM_THREAD_SERIALIZED);
}

pub unsafe fn init_thread(name: Name, requested: c_int, provided: *mut c_int) -> c_int {
    if !(SHMEM_THREAD_SINGLE..=SHMEM_THREAD_MULTIPLE).contains(&requested) {
        raw::fail(&format!("{name}: {requested} is not a thread level; use a SHMEM_THREAD_ constant"));
    }
    start(name, requested);
    if !provided.is_null() {
        // SAFETY: the caller's promise.
        unsafe { query_thread(name, provided) };
    }
    0
}

/// The runtime finalizes at exit for any program that has not.
pub fn start_pes(name: Name) {
    if !raw::is_initialized() {
        init(name);
    }
}

pub unsafe fn finalize(name: Name) {
    // An exit handler also runs after the program's own finalize, and in a child of `fork`.
    let pe = PROCESS.load(Relaxed);
    if pe != 0 && (pe != process::id() || !raw::is_initialized()) {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if INITS.fetch_sub(1, Relaxed) == 1 {
            handle::destroy_all(name);
            LEVEL.store(SHMEM_THREAD_SINGLE, Relaxed);
        }
        raw::finalize(Site::named(name));
    }
}

pub fn global_exit(name: Name, status: c_int) {
    raw::context(name);
    raw::exit_all(status);
}

#[inline]
pub fn is_thread_multiple() -> bool {
    LEVEL.load(Relaxed) == SHMEM_THREAD_MULTIPLE
}

#[inline]
pub fn my_pe(name: Name) -> c_int {
    known(name, &MY_PE)
}

#[inline]
pub fn n_pes(name: Name) -> c_int {
    known(name, &N_PES)
}

#[inline]
fn known(name: Name, number: &AtomicI32) -> c_int {
    if number.load(Relaxed) < 0 {
        raw::context(name);
    }
    number.load(Relaxed)
}

/// Stores a result where the program asked for it.
pub unsafe fn answer<T>(name: Name, place: *mut T, value: T) {
    if place.is_null() {
        raw::fail(&format!("{name}: the pointer for a result is null"));
    }
    // SAFETY: the caller's promise.
    unsafe { place.write(value) };
}

pub unsafe fn query_initialized(name: Name, initialized: *mut c_int) {
    // SAFETY: the caller's promise.
    unsafe { answer(name, initialized, raw::is_initialized().into()) };
}

pub unsafe fn query_thread(name: Name, provided: *mut c_int) {
    // SAFETY: the caller's promise.
    unsafe { answer(name, provided, LEVEL.load(Relaxed)) };
}

pub unsafe fn version(name: Name, major: *mut c_int, minor: *mut c_int) {
    // SAFETY: the caller's promise.
    unsafe {
        answer(name, major, shmem::STANDARD.0.cast_signed());
        answer(name, minor, shmem::STANDARD.1.cast_signed());
    }
}

pub unsafe fn vendor(name: Name, buffer: *mut c_char) {
    let mut text = [0u8; shmem::NAME.len() + 1];
    text[..shmem::NAME.len()].copy_from_slice(shmem::NAME.as_bytes());
    // SAFETY: the buffer has `SHMEM_MAX_NAME_LEN` bytes, which is more.
    unsafe { answer(name, buffer.cast(), text) };
}
