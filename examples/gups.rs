//! HPCC RandomAccess: atomic updates to random words of a table that is spread over the PEs.
//!
//! It makes four updates for each word, verifies the table, and prints the rate in giga updates per second.

use clap::{Parser, value_parser};
use shmem::{Result, World};
use std::ops::Range;
use std::time::Instant;

/// Runs HPCC RandomAccess.
#[derive(Parser)]
struct Args {
    /// The table has 2 to this power words; the HPC Challenge asks for about half the job's memory
    #[arg(default_value_t = 22, value_parser = value_parser!(u32).range(..=44))]
    log2_words: u32,
}

/// The benchmark's random numbers are the powers of x, modulo x^64 + x^2 + x + 1 over GF(2).
fn times_x(value: u64) -> u64 {
    value << 1 ^ if value >> 63 == 1 { 7 } else { 0 }
}

fn multiply(a: u64, b: u64) -> u64 {
    (0..64).rev().fold(0, |product, bit| times_x(product) ^ (a * (b >> bit & 1)))
}

/// The random numbers at `positions` of the one stream that all PEs share.
fn stream(positions: Range<u64>) -> impl Iterator<Item = u64> {
    let mut value = (0..64).rev().fold(1, |power, bit| {
        let square = multiply(power, power);
        if positions.start >> bit & 1 == 1 { times_x(square) } else { square }
    });
    positions.map(move |_| {
        value = times_x(value);
        value
    })
}

fn random_access(world: &World, log2_words: u32) -> Result<()> {
    let (me, n_pes) = (world.my_pe() as u64, world.n_pes() as u64);
    let (words, updates) = (1_u64 << log2_words, 4_u64 << log2_words);
    let share = words.div_ceil(n_pes);
    let first = me * share;

    let mut table = world.alloc::<u64>(share.try_into().unwrap_or(usize::MAX))?;
    world.lend(&mut table, |mine| mine.iter_mut().zip(first..).for_each(|(word, index)| *word = index));

    let start = Instant::now();
    world.batch(|| {
        for random in stream(updates * me / n_pes..updates * (me + 1) / n_pes) {
            let index = random & (words - 1);
            world.atomic_xor(table.at((index % share) as usize), random, (index / share) as usize);
        }
    });
    world.barrier_all();
    let seconds = start.elapsed().as_secs_f64();

    // Each PE replays the whole stream on its own words, with no help from the library. That undoes it.
    let wrong = world.lend(&mut table, |mine| {
        for random in stream(0..updates) {
            let index = (random & (words - 1)).wrapping_sub(first);
            if index < share {
                mine[index as usize] ^= random;
            }
        }
        mine.iter().zip(first..).filter(|&(&word, index)| word != index).count()
    });
    assert_eq!(world.sum(wrong), 0, "some words of the table are wrong");

    if me == 0 {
        println!("{updates} updates to 2^{log2_words} words on {n_pes} PEs in {seconds:.3} s: verified");
        println!("{:.6} GUP/s", updates as f64 / seconds / 1e9);
    }
    Ok(())
}

fn main() -> Result<()> {
    let Args { log2_words } = Args::parse();
    shmem::run(|world| random_access(world, log2_words))
}
