//! Every operator, type and kernel against a scalar model.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use num_complex::Complex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{And, Custom, LongDouble, Max, Min, Operator, Or, Prod, Sum, Xor, combine, kernel};

type Kernel<T, O> = unsafe fn(&O, *mut T, *const T, *const T, usize);

/// `combine`, and each kernel that this CPU can run.
fn kernels<T: Pod, O: Operator<T>>() -> Vec<Kernel<T, O>> {
    let all: &[(bool, Kernel<T, O>)] = &[
        (true, combine),
        (true, kernel::baseline),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        (kernel::x86::has_avx2(), kernel::x86::avx2),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        (kernel::x86::has_avx512(), kernel::x86::avx512),
    ];
    all.iter().filter(|(runs, _)| *runs).map(|(_, kernel)| *kernel).collect()
}

/// Which of three arrays are `dest`, `a` and `b`.
const ALIASINGS: [[usize; 3]; 5] = [[2, 0, 1], [0, 0, 1], [1, 0, 1], [2, 0, 0], [0, 0, 0]];

/// Checks each kernel and aliasing on misaligned arrays, bit for bit and with the bytes around them.
fn check<T: Pod, O: Operator<T>>(op: O, element: fn(u64) -> T, model: fn(T, T) -> T) {
    let size = size_of::<T>();
    let config =
        Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let counts = prop_oneof![0..8usize, 0..80usize, 0..700 / size];
    let cases = (counts, [0..64usize, 0..64, 0..64], any::<u64>());
    let outcome = TestRunner::new(config).run(&cases, |(count, skews, seed)| {
        let stride = count * size + 128;
        let at = |array: usize, i: usize| array * stride + skews[array] + i * size;
        let mut before = vec![0xa5; 3 * stride];
        for i in 0..2 * count {
            let value = element(scramble(seed.wrapping_add(i as u64)));
            before[at(i % 2, i / 2)..][..size].copy_from_slice(bytes_of(&value));
        }
        for [dest, a, b] in ALIASINGS {
            let mut expected = before.clone();
            for i in 0..count {
                let [a, b] = [a, b].map(|array| pod_read_unaligned(&before[at(array, i)..][..size]));
                expected[at(dest, i)..][..size].copy_from_slice(bytes_of(&model(a, b)));
            }
            for (number, kernel) in kernels::<T, O>().into_iter().enumerate() {
                let mut memory = before.clone();
                let base = memory.as_mut_ptr();
                let [dest, a, b] = [dest, a, b].map(|array| base.wrapping_add(at(array, 0)).cast::<T>());
                // SAFETY: the arrays lie in `memory`, equal or disjoint, and the CPU has the kernel.
                unsafe { kernel(&op, dest, a, b, count) };
                prop_assert!(memory == expected, "kernel {number}");
            }
        }
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{} of {}: {error}", O::NAME, std::any::type_name::<T>()));
}

/// SplitMix64.
fn scramble(seed: u64) -> u64 {
    let x = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

macro_rules! integers {
    ($($type:ident)+) => {$(
        #[test]
        fn $type() {
            let element = |bits| bits as $type;
            check(And, element, |a, b| a & b);
            check(Or, element, |a, b| a | b);
            check(Xor, element, |a, b| a ^ b);
            check(Min, element, |a, b| if a < b { a } else { b });
            check(Max, element, |a, b| if a > b { a } else { b });
            check(Sum, element, |a, b| (a as i128 + b as i128) as $type);
            check(Prod, element, |a, b| ((a as u64 as u128) * (b as u64 as u128)) as $type);
        }
    )+};
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

macro_rules! floats {
    ($($type:ident)+) => {$(
        mod $type {
            use super::*;

            /// Zeros, infinities, NaNs with payloads, subnormals and ordinary numbers, of either sign.
            fn element(bits: u64) -> $type {
                let raw = $type::from_bits(scramble(bits) as _);
                let value = match bits % 8 {
                    0 | 1 => 0.0,
                    2 => $type::INFINITY,
                    3 => $type::from_bits(raw.to_bits() | $type::NAN.to_bits()),
                    4 => $type::from_bits(raw.to_bits() >> 12),
                    5 => raw,
                    _ => (bits >> 40) as $type / 3e5,
                };
                value.copysign(raw)
            }

            fn one_nan(x: $type) -> $type {
                if std::hint::black_box(x).is_nan() { $type::NAN } else { x }
            }

            fn pick(a: $type, b: $type, first: bool) -> $type {
                if a.is_nan() || b.is_nan() { $type::NAN } else if first { a } else { b }
            }

            #[test]
            fn real() {
                check(Min, element, |a, b| pick(a, b, a.total_cmp(&b).is_lt()));
                check(Max, element, |a, b| pick(a, b, a.total_cmp(&b).is_gt()));
                check(Sum, element, |a, b| one_nan(a + b));
                check(Prod, element, |a, b| one_nan(a * b));
            }

            #[test]
            fn complex() {
                let element = |bits| Complex::new(element(bits), element(bits >> 3));
                check(Sum, element, |a, b| Complex::new(one_nan(a.re + b.re), one_nan(a.im + b.im)));
                check(Prod, element, |a, b| {
                    Complex::new(one_nan(a.re * b.re - a.im * b.im), one_nan(a.re * b.im + a.im * b.re))
                });
            }
        }
    )+};
}

floats!(f32 f64);

#[test]
fn long_double() {
    // Sums and products of these are exact in `f64`, which can therefore be the model.
    let element = |bits| LongDouble::from_f64(f64::from(bits as i16) + 0.25);
    check(Min, element, |a, b| LongDouble::from_f64(a.to_f64().min(b.to_f64())));
    check(Max, element, |a, b| LongDouble::from_f64(a.to_f64().max(b.to_f64())));
    check(Sum, element, |a, b| LongDouble::from_f64(a.to_f64() + b.to_f64()));
    check(Prod, element, |a, b| LongDouble::from_f64(a.to_f64() * b.to_f64()));
}

#[test]
fn a_custom_operator_gets_its_operands_in_order() {
    let splice: fn([u8; 3], [u8; 3]) -> [u8; 3] = |a, b| [a[0], b[1], a[2].wrapping_sub(b[2])];
    check(Custom(splice), |bits| [bits as u8, (bits >> 8) as u8, (bits >> 16) as u8], splice);
}

#[test]
fn no_elements_need_no_arrays() {
    let never = Custom(|_: u64, _| panic!("there is no element"));
    // SAFETY: any pointer is valid for no elements.
    unsafe { combine(&never, std::ptr::null_mut(), std::ptr::null(), std::ptr::null(), 0) };
}
