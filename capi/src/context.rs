//! Contexts: their lives, their sessions, and the ordering of their operations.

use crate::Name;
use crate::constants::{SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED, SHMEM_CTX_SESSION_BATCH};
use crate::handle::{Ctx, Team};
use crate::route::{is_direct, rank};
use crate::setup::answer;
use shmem::raw;
use std::ffi::{c_int, c_long};
use std::slice;
use std::sync::atomic::{self, Ordering::Release};

pub unsafe fn create(name: Name, team: Team, options: c_long, place: *mut Ctx) -> c_int {
    let exclusive = options & (SHMEM_CTX_PRIVATE | SHMEM_CTX_SERIALIZED) != 0;
    // SAFETY: the caller's promise.
    unsafe {
        let ctx = team.get(name).map(|parent| Ctx::new(parent.new_context(exclusive), team));
        answer(name, place, ctx.unwrap_or(Ctx::INVALID));
        ctx.map_or(-1, |_| 0)
    }
}

pub unsafe fn destroy(name: Name, ctx: Ctx) {
    raw::context(name);
    assert!(ctx != Ctx::DEFAULT, "{name}: SHMEM_CTX_DEFAULT cannot be destroyed");
    if ctx != Ctx::INVALID {
        // SAFETY: the caller's promise.
        unsafe { ctx.destroy(name) };
    }
}

pub unsafe fn get_team(name: Name, ctx: Ctx, place: *mut Team) -> c_int {
    raw::context(name);
    // SAFETY: the caller's promise.
    unsafe { answer(name, place, ctx.team(name)) };
    if ctx == Ctx::INVALID { -1 } else { 0 }
}

pub unsafe fn start_session(name: Name, ctx: Ctx, options: c_long) {
    // SAFETY: the caller's promise.
    if let Some(context) = unsafe { ctx.get(name) }.filter(|_| options & SHMEM_CTX_SESSION_BATCH != 0) {
        context.set_batching(true);
    }
}

pub unsafe fn stop_session(name: Name, ctx: Ctx) {
    // SAFETY: the caller's promise.
    if let Some(context) = unsafe { ctx.get(name) } {
        context.set_batching(false);
    }
}

#[inline(always)]
pub unsafe fn fence(name: Name, ctx: Ctx) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route(ctx: Ctx, name: Name) {
        // SAFETY: the caller's promise.
        unsafe { ctx.get(name) }.inspect(|context| context.fence(name));
    }
    // SAFETY: the caller's promise. The fence is that of `Context::fence`, and pairs as it does.
    unsafe { if is_direct(ctx) { atomic::fence(Release) } else { long_route(ctx, name) } }
}

#[inline(always)]
pub unsafe fn quiet(name: Name, ctx: Ctx) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route(ctx: Ctx, name: Name) {
        // SAFETY: the caller's promise.
        unsafe { ctx.get(name) }.inspect(|context| context.quiet(name));
    }
    // SAFETY: the caller's promise. The fence is that of `Context::quiet`, and pairs as it does.
    unsafe { if is_direct(ctx) { raw::full_fence() } else { long_route(ctx, name) } }
}

/// A full quiet, unless the list is empty.
pub unsafe fn pe_quiet(name: Name, ctx: Ctx, pes: *const c_int, count: usize) {
    // SAFETY: the caller's promise.
    let Some(context) = unsafe { ctx.get(name) }.filter(|_| count > 0) else { return };
    assert!(!pes.is_null(), "{name}: the list of {count} PEs is null");
    let last = context.members().len() - 1;
    // SAFETY: the caller's promise.
    for &pe in unsafe { slice::from_raw_parts(pes, count) } {
        assert!(rank(pe) <= last, "{name}: PE {pe} is out of range; use a PE from 0 to {last}");
    }
    context.quiet(name);
}
