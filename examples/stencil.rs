//! Heat spreading over a square plate. Each PE has a band of rows, and trades its edges with its neighbours.
//!
//! It checks the result, bit for bit, against a run on one PE.

use clap::{Parser, value_parser};
use shmem::{Cmp, Result, Signal, World};
use std::ops::Range;

/// Relaxes a plate by Jacobi's method.
#[derive(Parser)]
struct Args {
    /// Cells along each side of the plate
    #[arg(default_value_t = 500, value_parser = value_parser!(u16).range(1..=8000))]
    side: u16,
}

const STEPS: u64 = 100;

/// The given rows of the plate at the start, with a row of zeros above them and below.
fn initial(rows: Range<usize>, side: usize) -> Vec<f64> {
    let cells = (rows.start * side..rows.end * side).map(|cell| (cell * 7 % 101) as f64);
    [vec![0.0; side], cells.collect(), vec![0.0; side]].concat()
}

/// Replaces each cell by the mean of the four around it. The outermost cells stay as they are.
fn relax(old: &[f64], side: usize) -> Vec<f64> {
    let mut new = old.to_vec();
    for row in 1..old.len() / side - 1 {
        for cell in row * side + 1..(row + 1) * side - 1 {
            new[cell] = (old[cell - side] + old[cell - 1] + old[cell + 1] + old[cell + side]) / 4.0;
        }
    }
    new
}

fn in_parallel(world: &World, side: usize) -> Result<Vec<f64>> {
    let (me, n_pes) = (world.my_pe(), world.n_pes());
    let mut band = initial(side * me / n_pes..side * (me + 1) / n_pes, side);
    let end = band.len() - side;

    // For the neighbour above and the one below: its PE, the row that it needs, and the row that it fills.
    let above = me.checked_sub(1).map(|pe| (0, pe, side, 0));
    let below = (me + 1 < n_pes).then_some((1, me + 1, end - side, end));
    let neighbours = Vec::from_iter(above.into_iter().chain(below));

    // A neighbour may be one step ahead, so even and odd steps have halos of their own.
    let (halos, arrived) = (world.alloc::<f64>(4 * side)?, world.alloc::<u64>(2)?);
    for step in 1..=STEPS {
        let halo = |from: usize| halos.slice((step as usize % 2 * 2 + from) * side..).slice(..side);
        for &(direction, pe, edge, _) in &neighbours {
            let from = 1 - direction;
            world.put_signal(halo(from), &band[edge..][..side], arrived.at(from), Signal::Add(1), pe);
        }
        // The next step's signal must not pass this step's data.
        world.fence();
        for &(direction, _, _, ghost) in &neighbours {
            world.wait_until(arrived.at(direction), Cmp::Ge, step);
            halo(direction).copy_to(&mut band[ghost..][..side]);
        }
        band = relax(&band, side);
    }
    Ok(world.collect(&band[side..end]))
}

fn main() -> Result<()> {
    let Args { side } = Args::parse();
    shmem::run(|world| {
        // Every PE needs a row.
        let side = usize::from(side).max(world.n_pes());
        let plate = in_parallel(world, side)?;
        if world.my_pe() == 0 {
            let serial = (0..STEPS).fold(initial(0..side, side), |plate, _| relax(&plate, side));
            assert!(plate == serial[side..serial.len() - side], "the serial run gives another result");
            let mean = plate.iter().sum::<f64>() / plate.len() as f64;
            println!(
                "{STEPS} steps on {side} x {side} cells and {} PEs, mean {mean:.4}: verified",
                world.n_pes()
            );
        }
        Ok(())
    })
}
