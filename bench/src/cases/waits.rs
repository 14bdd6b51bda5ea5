//! Waits and signals.

use crate::{Bench, Timing};
use shmem::{Cmp, Result};

/// A round trip between PE 0 and its peer.
pub fn ping_pong(bench: &Bench, _: usize) -> Result<Timing> {
    let (world, peer, array, mut pings) = (bench.world, bench.peer, bench.array::<u64>(1)?, 0);
    bench.together(|batch| {
        let flag = array.at(0);
        if bench.me == 0 {
            batch.time(|_| {
                pings += 1;
                world.p(flag, pings, peer);
                world.wait_until(flag, Cmp::Ge, pings);
            });
        } else if bench.me == peer {
            batch.time(|_| {
                pings += 1;
                world.wait_until(flag, Cmp::Ge, pings);
                world.p(flag, pings, 0);
            });
        }
        batch.expect(flag.read() == pings);
    })
}
