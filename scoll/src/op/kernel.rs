//! One loop, compiled for each vector instruction set and chosen at run time.

use bytemuck::Pod;

use super::Operator;

/// Up to this many elements, choosing a kernel costs more than it saves.
const SHORT: usize = 3;

/// Sets `dest[i]` to `op(a[i], b[i])` for each `i` below `count`.
///
/// It makes no reference to the arrays, and the pointers need not be aligned.
///
/// # Safety
///
/// `dest` must be valid for writing `count` elements, and `a` and `b` for reading as many. Each of
/// `a` and `b` must equal `dest` or be disjoint from it.
#[inline]
pub unsafe fn combine<T: Pod, O: Operator<T>>(op: &O, dest: *mut T, a: *const T, b: *const T, count: usize) {
    // SAFETY: both have this function's contract.
    unsafe { if count <= SHORT { each(op, dest, a, b, count) } else { widest(op, dest, a, b, count) } }
}

/// Runs the widest kernel that this CPU has, under [`combine`]'s contract.
#[inline(never)]
unsafe fn widest<T: Pod, O: Operator<T>>(op: &O, dest: *mut T, a: *const T, b: *const T, count: usize) {
    // SAFETY: the kernels have this function's contract, and each runs on a CPU with its features.
    unsafe {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if x86::has_avx512() {
            return x86::avx512(op, dest, a, b, count);
        } else if x86::has_avx2() {
            return x86::avx2(op, dest, a, b, count);
        }
        baseline(op, dest, a, b, count);
    }
}

/// The kernel for the instructions that its caller is compiled for, under [`combine`]'s contract.
#[inline(always)]
pub(super) unsafe fn baseline<T: Pod, O: Operator<T>>(
    op: &O,
    dest: *mut T,
    a: *const T,
    b: *const T,
    count: usize,
) {
    // The compiler guards a vector loop with a test that its arrays do not overlap, which a reduction
    // in place would fail. Where it can see that two pointers are one, it leaves that test out.
    // SAFETY: each call has the caller's pointers.
    unsafe {
        if a == dest {
            let dest = std::hint::black_box(dest);
            each(op, dest, dest, b, count);
        } else if b == dest {
            let dest = std::hint::black_box(dest);
            each(op, dest, a, dest, count);
        } else {
            each(op, dest, a, b, count);
        }
    }
}

/// The loop itself, under [`combine`]'s contract.
#[inline(always)]
unsafe fn each<T: Pod, O: Operator<T>>(op: &O, dest: *mut T, a: *const T, b: *const T, count: usize) {
    for i in 0..count {
        // SAFETY: `i` is within all three arrays, and any bytes are a `T`.
        unsafe { dest.add(i).write_unaligned(op.apply(a.add(i).read_unaligned(), b.add(i).read_unaligned())) }
    }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub(super) mod x86 {
    use super::{Operator, Pod, baseline};

    macro_rules! kernel {
        ($name:ident, $detect:ident, $($feature:tt)+) => {
            #[inline]
            pub fn $detect() -> bool {
                $(std::is_x86_feature_detected!($feature))&&+
            }

            /// [`baseline`], for a CPU that has these features.
            $(#[target_feature(enable = $feature)])+
            pub unsafe fn $name<T: Pod, O: Operator<T>>(
                op: &O,
                dest: *mut T,
                a: *const T,
                b: *const T,
                count: usize,
            ) {
                // SAFETY: the same contract.
                unsafe { baseline(op, dest, a, b, count) }
            }
        };
    }

    kernel!(avx2, has_avx2, "avx2");
    kernel!(avx512, has_avx512, "avx512bw" "avx512dq" "avx512vl");
}
