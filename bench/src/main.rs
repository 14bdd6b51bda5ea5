//! Times a machine through oxshmem.

use clap::Parser;
use oxshmem_bench::{Bench, Hop, yardstick};

/// Times the yardstick's cases, and prints "name nanoseconds hop" for each.
#[derive(Parser)]
struct Arguments {
    /// Print the yardstick's lines.
    #[arg(long, required = true)]
    yardstick: bool,
    /// Parts of case names, or =NAME for one exact name.
    cases: Vec<String>,
}

fn main() -> shmem::Result<()> {
    let cases = Arguments::parse().cases;
    shmem::run(|world| {
        let bench = Bench::new(world, yardstick::METHOD, Hop::from_env(world)?);
        for &(name, run, bytes) in yardstick::CASES {
            let matches =
                |part: &String| part.strip_prefix('=').map_or(name.contains(part), |all| all == name);
            if cases.is_empty() || cases.iter().any(matches) {
                let timing = run(&bench, bytes)?;
                if bench.me == 0 {
                    println!("{name} {:.2} {:.0}", timing.median, timing.hop);
                }
            }
        }
        Ok(())
    })
}
