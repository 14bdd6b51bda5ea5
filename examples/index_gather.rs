//! Each PE reads random elements of a table that is spread over all PEs, in one batch.

use clap::Parser;
use shmem::Distribution::Cyclic;
use std::num::NonZeroUsize;
use std::time::Instant;

/// Gathers random elements of a distributed table.
#[derive(Parser)]
struct Args {
    /// Elements that each PE reads
    #[arg(default_value = "4000000")]
    items: NonZeroUsize,
    /// Elements of the table on each PE
    #[arg(default_value = "1000000")]
    table: NonZeroUsize,
}

/// What the table holds at `index`.
fn element(index: usize) -> u64 {
    (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn main() -> shmem::Result<()> {
    let args = Args::parse();
    shmem::run(|world| {
        let (items, len) = (args.items.get(), args.table.get().saturating_mul(world.n_pes()));
        let table = world.distribute(len, Cyclic, element)?;
        let mut random = fastrand::Rng::with_seed(world.my_pe() as u64);
        let indices: Vec<usize> = (0..items).map(|_| random.usize(..len)).collect();
        let mut values = vec![u64::MAX; items];

        world.barrier_all();
        let start = Instant::now();
        table.gather(&mut values, &indices);
        let each = world.max(start.elapsed().as_secs_f64()) * 1e9 / items as f64;

        for (&index, &value) in indices.iter().zip(&values) {
            assert_eq!(value, element(index), "element {index} is wrong");
        }
        let total = world.sum(items as u64);
        if world.my_pe() == 0 {
            println!("batched: {each:.2} ns per item");
            println!("checked {total} items from {len} elements on {} PEs", world.n_pes());
        }
        Ok(())
    })
}
