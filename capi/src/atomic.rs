//! Atomic memory operations, by the two routes of [`crate::route`].
//!
//! The long routes take an operation's fields one by one, which keeps it out of the callers' stacks.

use crate::Name;
use crate::handle::Ctx;
use crate::route::{locate_words, near_word, rank};
use bytemuck::Pod;
use shmem::raw::{Amo, Op, Width, from_bits, to_bits};
use std::ffi::c_int;
use std::ptr;

#[inline(always)]
pub fn amo<T: Pod>(op: Op, operand: T) -> Amo {
    Amo::new(op, Width::of::<T>(), to_bits(operand))
}

#[inline(always)]
pub fn compare_swap<T: Pod>(expected: T, operand: T) -> Amo {
    Amo { compare: to_bits(expected), ..amo(Op::CompareSwap, operand) }
}

/// Returns the old value.
#[inline(always)]
pub unsafe fn fetch<T: Pod>(name: Name, ctx: Ctx, word: *const T, amo: Amo, pe: c_int) -> T {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route<T: Pod>(
        word: *const T,
        operand: u64,
        pe: c_int,
        compare: u64,
        op: Op,
        ctx: Ctx,
        name: Name,
    ) -> T {
        let amo = Amo { op, width: Width::of::<T>(), operand, compare };
        // SAFETY: the caller's promise, and `locate_words` checks the rest.
        from_bits(unsafe { ctx.valid(name).fetch(name, locate_words(name, word, 1), amo, rank(pe)) })
    }
    // SAFETY: the caller's promise, and `near_word` checks the rest.
    unsafe {
        match near_word(ctx, word, pe, false) {
            Some(word) => from_bits(amo.execute(word)),
            None => long_route(word, amo.operand, pe, amo.compare, amo.op, ctx, name),
        }
    }
}

/// The old value is in `old` after the next quiet.
#[inline(always)]
pub unsafe fn fetch_into<T: Pod>(name: Name, ctx: Ctx, old: *mut T, word: *const T, amo: Amo, pe: c_int) {
    // SAFETY: the caller's promise, and `near_word` checks the rest.
    unsafe {
        match near_word(ctx, word, pe, false) {
            Some(word) => old.write_unaligned(from_bits(amo.execute(word))),
            None => start(word, amo.operand, pe, amo.compare, amo.op, ctx, old, name),
        }
    }
}

/// Discards the old value.
#[inline(always)]
pub unsafe fn update<T>(name: Name, ctx: Ctx, word: *const T, amo: Amo, pe: c_int) {
    // SAFETY: the caller's promise, and `near_word` checks the rest.
    unsafe {
        match near_word(ctx, word, pe, true) {
            Some(word) => amo.update(word),
            None => start(word, amo.operand, pe, amo.compare, amo.op, ctx, ptr::null_mut(), name),
        }
    }
}

/// The long route of the operations that do not wait.
#[cold]
#[inline(never)]
unsafe extern "C" fn start<T>(
    word: *const T,
    operand: u64,
    pe: c_int,
    compare: u64,
    op: Op,
    ctx: Ctx,
    old: *mut T,
    name: Name,
) {
    let amo = Amo { op, width: Width::of::<T>(), operand, compare };
    // SAFETY: the caller's promise, and `locate_words` checks the rest.
    unsafe { ctx.valid(name).update(name, locate_words(name, word, 1), amo, rank(pe), old.cast()) }
}
