//! The reduction kernels, each beside the plain loop that a user would write.
//!
//! After criterion's figures for a case comes the ratio of the two times: below 1, the kernel is faster.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use criterion::{Criterion, Throughput};
use num_complex::Complex;
use scoll::op::{LongDouble, Max, Min, Operator, Prod, Sum, Xor, combine};

const COUNTS: [usize; 4] = [1, 16, 1024, 1 << 20];

/// Times `run`, and returns the least seconds per call of any sample, if criterion's filter chose it.
fn time(
    criterion: &mut Criterion,
    case: &str,
    side: &str,
    bytes: usize,
    mut run: impl FnMut(),
) -> Option<f64> {
    let mut best = None::<f64>;
    criterion.benchmark_group(case).throughput(Throughput::Bytes(bytes as u64)).bench_function(
        side,
        |bencher| {
            bencher.iter_custom(|calls| {
                let start = Instant::now();
                (0..calls).for_each(|_| run());
                let elapsed = start.elapsed();
                let each = elapsed.as_secs_f64() / calls as f64;
                best = Some(best.map_or(each, |best| best.min(each)));
                elapsed
            });
        },
    );
    best
}

/// Accumulates in place, as reductions do. Repeating `op` on `value` must not overflow a float.
fn compare<T: Pod, O: Operator<T>>(
    criterion: &mut Criterion,
    name: &str,
    op: O,
    value: T,
    plain: impl Fn(T, T) -> T,
) {
    for count in COUNTS {
        let (mut total, part) = (vec![value; count], vec![value; count]);
        let (case, bytes) = (format!("{}/{name}/{count}", O::NAME), count * size_of::<T>());
        let kernel = time(criterion, &case, "kernel", bytes, || {
            let (total, part) = (black_box(&mut total[..]), black_box(&part[..]));
            let dest = total.as_mut_ptr();
            // SAFETY: two separate arrays of the same length.
            unsafe { combine(&op, dest, dest, part.as_ptr(), part.len()) };
        });
        let plain = time(criterion, &case, "loop", bytes, || {
            for (total, part) in black_box(&mut total[..]).iter_mut().zip(black_box(&part[..])) {
                *total = plain(*total, *part);
            }
        });
        if let Some((kernel, plain)) = kernel.zip(plain) {
            println!("{case}: kernel / loop = {:.2}\n", kernel / plain);
        }
    }
}

fn main() {
    let criterion = &mut Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args();
    compare(criterion, "u8", Xor, 3u8, |a, b| a ^ b);
    compare(criterion, "u8", Prod, 3u8, u8::wrapping_mul);
    compare(criterion, "i32", Sum, 3i32, i32::wrapping_add);
    compare(criterion, "i64", Max, 3i64, i64::max);
    compare(criterion, "f32", Min, 1f32, f32::min);
    compare(criterion, "f64", Sum, 1f64, |a, b| a + b);
    compare(criterion, "c64", Prod, Complex::<f64>::I, |a, b| a * b);
    compare(criterion, "long_double", Sum, LongDouble::from_f64(1.0), |a, b| a + b);
}
