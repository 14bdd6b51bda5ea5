//! A reduction with its element type erased, so that the algorithms are compiled once.

use crate::call::{Call, Element, Kind, Site, operator_code};
use crate::op::{Operator, combine};
use bytemuck::Pod;
use spml::copy;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

/// The most bytes that a program's own operator is given at once, and so the largest element.
const PIECE: usize = 4 << 10;

/// An operator and the type that it applies to. The operator must be associative and commutative.
pub struct Reduction<'a> {
    /// The size of an element.
    pub(crate) size: usize,
    element: Element,
    code: u8,
    operator: *const (),
    kernel: unsafe fn(*const (), *mut u8, *const u8, *const u8, usize),
    borrow: PhantomData<&'a ()>,
}

impl<'a> Reduction<'a> {
    /// `operator`, on elements of type `T`.
    #[inline(always)]
    pub fn new<T: Pod, O: Operator<T>>(operator: &'a O) -> Reduction<'a> {
        const { assert!(size_of::<T>() > 0 && size_of::<T>() <= PIECE, "an element has 1 byte to 4 KiB") };
        Reduction {
            size: size_of::<T>(),
            element: Element::of::<T>(),
            code: operator_code(O::NAME),
            operator: ptr::from_ref(operator).cast(),
            kernel: kernel::<T, O>,
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn call(&self, site: Site, kind: Kind, len: usize) -> Call {
        Call::new(site, kind, len, self.size as u64).of(self.element).with_operator(self.code)
    }

    /// Folds `len` bytes of each of `rows`, in order, into `dest`. With no rows, it stores zeros.
    ///
    /// # Safety
    /// All must be valid for `len` bytes. One of the first two rows may equal `dest`, and the others
    /// must be disjoint from it.
    #[inline(always)]
    pub(crate) unsafe fn fold(&self, dest: *mut u8, mut rows: impl Iterator<Item = *const u8>, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(first) = rows.next() else { return dest.write_bytes(0, len) };
            let folded = rows.fold(first, |folded, row| {
                (self.kernel)(self.operator, dest, folded, row, len);
                dest
            });
            if folded != dest {
                copy::bytes(dest, folded, len);
            }
        }
    }

    /// The fold of `rows`, which have `len` bytes each.
    pub(crate) fn folded<'r>(&self, rows: impl Iterator<Item = &'r [u8]>, len: usize) -> Vec<u8> {
        let mut result = vec![0; len];
        // SAFETY: the slicing checks each row's length, and the result is new.
        unsafe { self.fold(result.as_mut_ptr(), rows.map(|row| row[..len].as_ptr()), len) };
        result
    }

    /// Folds `other` into `total`.
    pub(crate) fn fold_into(&self, total: &mut [u8], other: &[u8]) {
        let (dest, len) = (total.as_mut_ptr(), total.len());
        // SAFETY: the slicing checks the length, and the borrows keep the two apart.
        unsafe { self.fold(dest, [other[..len].as_ptr(), dest].into_iter(), len) };
    }
}

/// [`combine`] on `len` bytes, where `operator` points to an `O`.
///
/// Symmetric operands may change meanwhile. A built-in operator only computes on them and stores the
/// result, behind this function's pointer. A program's own may branch on them, so it gets private copies.
unsafe fn kernel<T: Pod, O: Operator<T>>(
    operator: *const (),
    dest: *mut u8,
    a: *const u8,
    b: *const u8,
    len: usize,
) {
    // SAFETY: `Reduction::fold` has `combine`'s contract, and each copy is filled before it is read.
    unsafe {
        let apply = |dest: *mut u8, a: *const u8, b: *const u8, len: usize| {
            combine::<T, O>(&*operator.cast(), dest.cast(), a.cast(), b.cast(), len / size_of::<T>());
        };
        if operator_code(O::NAME) != 0 {
            return apply(dest, a, b, len);
        }
        let mut copies = [MaybeUninit::<[u8; PIECE]>::uninit(); 2];
        let ([left, right], piece) =
            (copies.each_mut().map(|copy| copy.as_mut_ptr().cast()), PIECE / size_of::<T>() * size_of::<T>());
        for (at, len) in (0..len).step_by(piece).map(|at| (at, piece.min(len - at))) {
            copy::bytes(left, a.add(at), len);
            copy::bytes(right, b.add(at), len);
            apply(dest.add(at), left, right, len);
        }
    }
}
