//! Puts and gets, by the two routes of [`crate::route`].

use crate::Name;
use crate::atomic::amo;
use crate::constants::{SHMEM_SIGNAL_ADD, SHMEM_SIGNAL_SET};
use crate::handle::Ctx;
use crate::route::{locate, locate_words, near, rank};
use bytemuck::Pod;
use shmem::op::LongDouble;
use shmem::raw::{self, Mode, Op, Strides, copy};
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

/// [`copy::bytes`], arranged so that every call in it is a jump. The caller is C, so the compiler knows
/// nothing of the bytes and needs no barrier after the copy.
#[inline(always)]
unsafe fn transfer(dest: *mut u8, source: *const u8, len: usize) {
    #[inline(never)]
    unsafe extern "C" fn other(dest: *mut u8, source: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { copy::bytes(dest, source, len) }
    }
    let (to, from) = (dest.cast::<usize>(), source.cast::<usize>());
    // SAFETY: the caller vouches for `len` bytes on each side.
    unsafe {
        if copy::is_plain(dest, source, len) {
            ptr::copy(source, dest, len);
        } else if len == size_of::<usize>() && to.is_aligned() && from.is_aligned() {
            copy::store(to, copy::load(from));
        } else {
            other(dest, source, len);
        }
    }
}

#[inline(always)]
pub unsafe fn store<T: Pod>(name: Name, ctx: Ctx, dest: *mut T, value: T, pe: c_int) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route<T: Pod>(dest: *mut T, value: T, pe: c_int, ctx: Ctx, name: Name) {
        // SAFETY: the caller's promise, and `locate` checks the rest.
        unsafe { ctx.valid(name).store(name, locate(name, dest, 1).0, value, rank(pe)) }
    }
    // SAFETY: the caller's promise, and `near` checks the rest.
    unsafe {
        match near(ctx, dest, 1, pe) {
            Some((dest, _)) => copy::store(dest.cast(), value),
            None => long_route(dest, value, pe, ctx, name),
        }
    }
}

#[inline(always)]
pub unsafe fn load<T: Pod>(name: Name, ctx: Ctx, source: *const T, pe: c_int) -> T {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route<T: Pod>(source: *const T, pe: c_int, ctx: Ctx, name: Name) -> T {
        // SAFETY: the caller's promise, and `locate` checks the rest.
        unsafe { ctx.valid(name).load(name, locate(name, source, 1).0, rank(pe)) }
    }
    // SAFETY: the caller's promise, and `near` checks the rest.
    unsafe {
        match near(ctx, source, 1, pe) {
            Some((source, _)) => copy::load(source.cast()),
            None => long_route(source, pe, ctx, name),
        }
    }
}

#[inline(always)]
pub unsafe fn put<T>(
    name: Name,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    count: usize,
    pe: c_int,
    mode: Mode,
) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route<T>(
        dest: *mut T,
        source: *const T,
        count: usize,
        pe: c_int,
        ctx: Ctx,
        mode: Mode,
        name: Name,
    ) {
        // SAFETY: the caller's promise, and `locate` checks the rest.
        unsafe {
            let (context, (at, len)) = (ctx.valid(name), locate(name, dest, count));
            context.put(name, at, source.cast(), len, rank(pe), mode);
        }
    }
    // SAFETY: the caller's promise, and `near` checks the rest.
    unsafe {
        match near(ctx, dest, count, pe) {
            Some((dest, len)) => transfer(dest, source.cast(), len),
            None => long_route(dest, source, count, pe, ctx, mode, name),
        }
    }
}

#[inline(always)]
pub unsafe fn get<T>(
    name: Name,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    count: usize,
    pe: c_int,
    mode: Mode,
) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn long_route<T>(
        dest: *mut T,
        source: *const T,
        count: usize,
        pe: c_int,
        ctx: Ctx,
        mode: Mode,
        name: Name,
    ) {
        // SAFETY: the caller's promise, and `locate` checks the rest.
        unsafe {
            let (context, (at, len)) = (ctx.valid(name), locate(name, source, count));
            context.get(name, dest.cast(), at, len, rank(pe), mode);
        }
    }
    // SAFETY: the caller's promise, and `near` checks the rest.
    unsafe {
        match near(ctx, source, count, pe) {
            Some((source, len)) => transfer(dest.cast(), source, len),
            None => long_route(dest, source, count, pe, ctx, mode, name),
        }
    }
}

/// The offset of the blocks at `stride`, which is one of those in `strides`.
#[inline(always)]
fn locate_blocks<T>(name: Name, address: *const T, strides: Strides, stride: usize) -> usize {
    raw::locate_aligned(name, address.cast(), strides.span(stride).unwrap_or(usize::MAX), align_of::<T>())
}

#[inline(never)]
pub unsafe fn put_blocks<T>(
    name: Name,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    [dest_stride, source_stride]: [isize; 2],
    [block, count]: [usize; 2],
    pe: c_int,
) {
    // SAFETY: the caller's promise, and `locate_blocks` checks the rest.
    unsafe {
        let context = ctx.valid(name);
        let strides = raw::byte_strides(name, dest_stride, source_stride, block, count, size_of::<T>());
        let at = locate_blocks(name, dest, strides, strides.dest);
        context.put_strided(name, at, source.cast(), strides, rank(pe));
    }
}

#[inline(never)]
pub unsafe fn get_blocks<T>(
    name: Name,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    [dest_stride, source_stride]: [isize; 2],
    [block, count]: [usize; 2],
    pe: c_int,
) {
    // SAFETY: the caller's promise, and `locate_blocks` checks the rest.
    unsafe {
        let context = ctx.valid(name);
        let strides = raw::byte_strides(name, dest_stride, source_stride, block, count, size_of::<T>());
        let at = locate_blocks(name, source, strides, strides.source);
        context.get_strided(name, dest.cast(), at, strides, rank(pe));
    }
}

#[inline(never)]
#[allow(clippy::too_many_arguments, reason = "the standard's routine has as many")]
pub unsafe fn put_signal<T>(
    name: Name,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    count: usize,
    (word, value, operator): (*mut u64, u64, c_int),
    pe: c_int,
    mode: Mode,
) {
    // SAFETY: the caller's promise.
    let (context, (at, len)) = (unsafe { ctx.valid(name) }, locate(name, dest, count));
    let op = match operator {
        SHMEM_SIGNAL_SET => Op::Set,
        SHMEM_SIGNAL_ADD => Op::Add,
        _ => panic!("{name}: {operator} is not a signal operator; use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD"),
    };
    let signal = (locate_words(name, word, 1), amo(op, value));
    // SAFETY: the caller's promise, and both offsets are checked.
    unsafe { context.put_signal(name, at, source.cast(), len, signal, rank(pe), mode) };
}

/// The name that `signatures.c` passes, which is a static string.
unsafe fn name_from_c(name: *const c_char) -> Name {
    // SAFETY: it is the name of a C function, in ASCII.
    unsafe { str::from_utf8_unchecked(CStr::from_ptr(name).to_bytes()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn oxshmem_store_long_double(
    name: *const c_char,
    ctx: Ctx,
    dest: *mut LongDouble,
    value: *const LongDouble,
    pe: c_int,
) {
    // SAFETY: the promise of the routine's caller.
    unsafe { store(name_from_c(name), ctx, dest, *value, pe) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn oxshmem_load_long_double(
    name: *const c_char,
    ctx: Ctx,
    value: *mut LongDouble,
    source: *const LongDouble,
    pe: c_int,
) {
    // SAFETY: the promise of the routine's caller.
    unsafe { value.write(load(name_from_c(name), ctx, source, pe)) }
}
