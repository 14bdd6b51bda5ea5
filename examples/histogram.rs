//! Each PE adds one to random elements of a table that is spread over all PEs.
//!
//! It does so twice: in a batch, and with one atomic for each item. The tables must agree.

use clap::Parser;
use shmem::Distribution::Cyclic;
use std::num::NonZeroUsize;
use std::time::Instant;

/// Counts random indices in a distributed table.
#[derive(Parser)]
struct Args {
    /// Indices that each PE counts
    #[arg(default_value = "4000000")]
    items: NonZeroUsize,
    /// Elements of the table on each PE
    #[arg(default_value = "1000000")]
    table: NonZeroUsize,
}

fn main() -> shmem::Result<()> {
    let args = Args::parse();
    shmem::run(|world| {
        let (items, len) = (args.items.get(), args.table.get().saturating_mul(world.n_pes()));
        let mut counts = world.distribute(len, Cyclic, |_| 0u64)?;
        let mut random = fastrand::Rng::with_seed(world.my_pe() as u64);
        let indices: Vec<usize> = (0..items).map(|_| random.usize(..len)).collect();
        let time = |label, work: &mut dyn FnMut()| {
            world.barrier_all();
            let start = Instant::now();
            work();
            world.barrier_all();
            let each = world.max(start.elapsed().as_secs_f64()) * 1e9 / items as f64;
            if world.my_pe() == 0 {
                println!("{label}: {each:.2} ns per item");
            }
        };

        time("batched", &mut || counts.add(indices.iter().map(|&index| (index, 1))));

        let expected = world.alloc::<u64>(args.table.get())?;
        time("one by one", &mut || {
            for (pe, at) in indices.iter().map(|&index| counts.locate(index)) {
                world.atomic_add(expected.at(at), 1, pe);
            }
        });

        assert!(counts.local() == expected.to_vec(), "the two tables differ");
        let total = world.sum(counts.local().iter().sum::<u64>());
        if world.my_pe() == 0 {
            println!("checked {total} items in {len} counters on {} PEs", world.n_pes());
        }
        Ok(())
    })
}
