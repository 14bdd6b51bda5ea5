//! Reductions and scans: every algorithm, operator and type.

use crate::buffers::{PLACES, Room, STAGE, assert_collective, lengths, shape};
use bytemuck::{Pod, Zeroable};
use oxshmem_tests::{assert_same, noise};
use shmem::op::{And, Custom, LongDouble, Max, Min, Operator, Or, Prod, Sum, Xor};
use shmem::{Complex, Result, World};
use std::array;
use std::fmt::Debug;

checks![
    sums_of_every_size_in_every_place,
    scans_of_every_size,
    every_operator_on_every_integer,
    every_operator_on_floats_and_complex_numbers,
    each_named_reduction_uses_its_operator,
    operators_of_the_users_own,
    all_pes_get_the_same_bits_every_time,
];

/// The first `len` sums over the first `pes` PEs, when PE `p` has `(p + 1) * base[i]`.
struct Sums(Vec<Vec<u64>>);

impl Sums {
    fn new(world: &World, len: usize) -> Sums {
        let (base, me, n_pes) = (noise::<u64>(6, len), world.my_pe() as u64, world.n_pes() as u64);
        let factors = [me + 1, me * (me + 1) / 2, (me + 1) * (me + 2) / 2, n_pes * (n_pes + 1) / 2];
        Sums(factors.map(|factor| base.iter().map(|x| x.wrapping_mul(factor)).collect()).into())
    }

    /// This PE's input, the exclusive scan, the inclusive scan and the total.
    fn first(&self, len: usize) -> [Vec<u64>; 4] {
        array::from_fn(|which| self.0[which][..len].to_vec())
    }
}

fn sums_of_every_size_in_every_place(world: &World) -> Result<()> {
    let (room, (nodes, largest)) = (Room::<u64>::new(world)?, shape(world));
    let mut lengths = lengths::<u64>(&[1]);
    // What the leaders share, what a member reads from its node, and parts that take several steps.
    let divisors = [nodes, (largest - 1).max(1)];
    lengths.extend(divisors.into_iter().flat_map(|by| [2048 / by, 2048 / by + 1]).chain([STAGE / 7]));
    let sums = Sums::new(world, *lengths.last().unwrap());
    for len in lengths {
        let [mut mine, _, _, total] = sums.first(len);
        for place in PLACES {
            assert_collective!(world, room, place, 0, mine => total, |dest, source| {
                world.sum_reduce(dest, source)
            });
        }
        world.reduce_in_place(Sum, &mut mine);
        assert_same(&mine, &total, "ordinary, in place");
    }
    Ok(())
}

fn scans_of_every_size(world: &World) -> Result<()> {
    let (room, mut lengths) = (Room::<u64>::new(world)?, lengths::<u64>(&[1]));
    lengths.extend([2048 / world.n_pes(), 2048 / world.n_pes() + 1]);
    let sums = Sums::new(world, *lengths.last().unwrap());
    for (case, len) in lengths.into_iter().enumerate() {
        let [mine, before, up_to, _] = sums.first(len);
        assert_collective!(world, room, PLACES[case % 4], 0, mine => up_to, |dest, source| {
            world.sum_inscan(dest, source)
        });
        assert_collective!(world, room, PLACES[3 - case / 2 % 4], 0, mine => before, |dest, source| {
            world.sum_exscan(dest, source)
        });
    }
    Ok(())
}

/// Compares `operator` with a fold by `model`, over what `input` gives each PE.
fn agrees<T: Pod + Debug>(
    world: &World,
    operator: impl Operator<T>,
    input: &dyn Fn(usize) -> Vec<T>,
    model: fn(T, T) -> T,
) {
    let pairwise = |a: Vec<T>, b: Vec<T>| a.into_iter().zip(b).map(|(a, b)| model(a, b)).collect();
    let (mut got, case) = (input(world.my_pe()), std::any::type_name_of_val(&operator));
    world.reduce(operator, &mut got, &input(world.my_pe()));
    let expected = (0..world.n_pes()).map(input).reduce(pairwise).unwrap();
    assert_same(&got, &expected, (case, std::any::type_name::<T>()));
}

/// Long enough for a vector loop and its tail.
const LEN: usize = 67;

fn every_operator_on_every_integer(world: &World) -> Result<()> {
    macro_rules! check {
        ($($int:ty),*) => {$(
            let input = &|pe| noise::<$int>(pe, LEN);
            agrees(world, And, input, |a, b| a & b);
            agrees(world, Or, input, |a, b| a | b);
            agrees(world, Xor, input, |a, b| a ^ b);
            agrees(world, Min, input, <$int>::min);
            agrees(world, Max, input, <$int>::max);
            agrees(world, Sum, input, <$int>::wrapping_add);
            agrees(world, Prod, input, <$int>::wrapping_mul);
        )*};
    }
    check!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
    Ok(())
}

/// Sums and products of these small numbers are exact, so their order does not matter.
fn every_operator_on_floats_and_complex_numbers(world: &World) -> Result<()> {
    let small = |pe| noise::<u8>(pe, LEN).into_iter().map(|x| [-2_i8, -1, 1, 2, 3][usize::from(x % 5)]);
    macro_rules! check {
        ($($float:ty),*) => {$(
            let input = &|pe| Vec::from_iter(small(pe).map(<$float>::from));
            agrees(world, Min, input, <$float>::min);
            agrees(world, Max, input, <$float>::max);
            agrees(world, Sum, input, |a, b| a + b);
            agrees(world, Prod, input, |a, b| a * b);
            // Adding zero hides the sign of a zero part, which does depend on the order.
            let complex = |pe| input(pe).into_iter().map(|x| Complex::new(x, 1.0));
            agrees(world, Sum, &|pe| complex(pe).collect(), |a, b| a + b);
            let product = world.prod(complex(world.my_pe()).next().unwrap());
            assert_eq!(product, (0..world.n_pes()).map(|pe| complex(pe).next().unwrap()).product());
            let lone_nan = if world.my_pe() == world.n_pes() / 2 { <$float>::NAN } else { 1.0 };
            assert!(world.min(lone_nan).is_nan() && world.max(lone_nan).is_nan());
        )*};
    }
    check!(f32, f64);

    let (mine, n_pes) = (LongDouble::from_f64(world.my_pe() as f64 + 1.0), world.n_pes() as f64);
    let results = [world.min(mine), world.max(mine), world.sum(mine), world.prod(mine)];
    let factorial = (1..=world.n_pes()).map(|i| i as f64).product();
    assert_eq!(results.map(LongDouble::to_f64), [1.0, n_pes, n_pes * (n_pes + 1.0) / 2.0, factorial]);
    Ok(())
}

fn each_named_reduction_uses_its_operator(world: &World) -> Result<()> {
    let value = |pe| noise::<i32>(pe + 9, 1)[0];
    let mine = value(world.my_pe());
    macro_rules! check {
        ($($one:ident $many:ident $model:expr;)*) => {$(
            let (expected, mut dest) = ((0..world.n_pes()).map(value).reduce($model).unwrap(), [0]);
            world.$many(&mut dest, &[mine]);
            assert_eq!([world.$one(mine), dest[0]], [expected; 2], stringify!($one));
        )*};
    }
    check! {
        and and_reduce |a, b| a & b;
        or or_reduce |a, b| a | b;
        xor xor_reduce |a, b| a ^ b;
        min min_reduce i32::min;
        max max_reduce i32::max;
        sum sum_reduce i32::wrapping_add;
        prod prod_reduce i32::wrapping_mul;
    }
    Ok(())
}

/// Elements of awkward sizes and alignments must never be cut in two.
fn operators_of_the_users_own(world: &World) -> Result<()> {
    fn least<T: Pod + Debug + Ord>(world: &World, lengths: &[usize]) {
        for &len in lengths {
            agrees(world, Custom(T::min), &|pe| noise(pe, len), T::min);
        }
    }
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
    #[repr(C, align(128))]
    struct Aligned([u8; 128]);

    least::<[u8; 3]>(world, &[0, 1, 78]);
    least::<[u8; 999]>(world, &[1, 140]);
    least::<Aligned>(world, &[1, 3, 150]);
    least::<[u8; 4 << 10]>(world, &[1, 5, 41]);

    let modulus = 5 + world.n_pes();
    let mut residue = [world.my_pe() + 4];
    world.reduce_in_place(Custom(|a, b| (a + b) % modulus), &mut residue);
    assert_eq!(residue[0], (4..world.n_pes() + 4).sum::<usize>() % modulus);
    Ok(())
}

/// These sums round differently in each order, and the PEs arrive in a different order each time.
fn all_pes_get_the_same_bits_every_time(world: &World) -> Result<()> {
    for len in [20, 2100] {
        let scale = |(x, power): (i32, u8)| f64::from(x) * f64::from(1 << (power % 30)) / 3.0;
        let input = |pe| Vec::from_iter(noise(pe, len).into_iter().zip(noise(pe + 50, len)).map(scale));
        let (mine, mut sums) = (input(world.my_pe()), [vec![0.0; len], vec![0.0; len]]);
        for (late, sum) in [0, world.n_pes() - 1].into_iter().zip(&mut sums) {
            if world.my_pe() == late {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
            world.sum_reduce(sum, &mine);
        }
        assert_same(&sums[1], &sums[0], "a second run");
        assert_same(&world.collect(&sums[0]), &sums[0].repeat(world.n_pes()), "the other PEs");
        let terms = Vec::from_iter((0..world.n_pes()).map(|pe| input(pe)[len - 1]));
        let error = (sums[0][len - 1] - terms.iter().sum::<f64>()).abs();
        assert!(error <= 1e-14 * terms.iter().map(|term| term.abs()).sum::<f64>());
    }
    Ok(())
}
