//! The two routes of a one-sided call.
//!
//! Each export has the short route inlined: if every check passes and the target is on this node, it
//! gets an address, and copies or updates the memory itself. Everything else, misuse included, takes the
//! long route, a shared function that checks again and says what is wrong. That function is `extern "C"`,
//! so that it cannot unwind and its callers need no stack frame.

use crate::Name;
use crate::handle::Ctx;
use shmem::raw::{self, Context, Width};
use std::ffi::c_int;

/// A negative PE becomes a rank that no team has, and that the runtime prints as negative.
#[inline(always)]
pub fn rank(pe: c_int) -> usize {
    pe as usize
}

/// The alignment of a word that is updated atomically or waited on.
pub const fn word_align<T>() -> usize {
    if size_of::<T>() == 8 { Width::W64.align() } else { size_of::<T>() }
}

#[inline(always)]
unsafe fn resolve<'a>(
    ctx: Ctx,
    address: *const u8,
    len: usize,
    align: usize,
) -> Option<(&'a Context, usize)> {
    let at = raw::try_locate(address, len).filter(|_| address.addr().is_multiple_of(align))?;
    // SAFETY: an address translates only while the runtime is initialized.
    Some((unsafe { ctx.or_default(raw::context_unchecked()) }?, at))
}

/// The short route to `count` elements on `pe`: their address and their size in bytes.
#[inline(always)]
pub unsafe fn near<T>(ctx: Ctx, address: *const T, count: usize, pe: c_int) -> Option<(*mut u8, usize)> {
    let len = count.checked_mul(size_of::<T>())?;
    // SAFETY: the caller's promise.
    let (context, at) = unsafe { resolve(ctx, address.cast(), len, align_of::<T>()) }?;
    Some((context.near(at, rank(pe))?, len))
}

/// The short route to the word of an atomic. An atomic that a session `may_defer` has none while one is open.
#[inline(always)]
pub unsafe fn near_word<T>(ctx: Ctx, word: *const T, pe: c_int, may_defer: bool) -> Option<*mut u8> {
    // SAFETY: the caller's promise.
    let (context, at) = unsafe { resolve(ctx, word.cast(), size_of::<T>(), word_align::<T>()) }?;
    context.near_word(at, Width::of::<T>(), rank(pe)).filter(|_| !(may_defer && context.may_be_batching()))
}

/// Whether a fence or a quiet has the short route.
#[inline(always)]
pub unsafe fn is_direct(ctx: Ctx) -> bool {
    // SAFETY: the caller's promise.
    raw::try_context().and_then(|default| unsafe { ctx.or_default(default) }).is_some_and(Context::is_direct)
}

/// The offset and size of `count` symmetric elements.
#[inline(always)]
pub fn locate<T>(name: Name, address: *const T, count: usize) -> (usize, usize) {
    let len = raw::byte_len(name, count, size_of::<T>());
    (raw::locate_aligned(name, address.cast(), len, align_of::<T>()), len)
}

/// The offset of `count` symmetric words.
#[inline(always)]
pub fn locate_words<T>(name: Name, words: *const T, count: usize) -> usize {
    raw::locate_aligned(name, words.cast(), raw::byte_len(name, count, size_of::<T>()), word_align::<T>())
}
