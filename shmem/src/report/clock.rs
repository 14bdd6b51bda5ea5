//! Putting every host's times on PE 0's clock.
//!
//! No PE leaves an allgather before all have entered it. So each one bounds the difference between two
//! clocks from both sides, and the tightest bounds of several are close. Measuring at both ends of the
//! run takes out a steady drift too.

use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 8;

/// The least and the greatest that a number of nanoseconds can be.
type Bounds = [i64; 2];

/// Nanoseconds on the clock that all the processes of this host share.
pub(super) fn now() -> i64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// How far PE 0's clock was ahead of this one, at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offset {
    /// The moment, on this clock.
    at: i64,
    ahead: i64,
    /// The most that `ahead` can be wrong by.
    error: i64,
    /// When PE 0 began to measure, on its clock.
    begun: i64,
}

/// Measures this PE's offset. Collective, through `allgather`.
pub(super) fn measure<E>(
    me: usize,
    host_of: impl Fn(usize) -> usize,
    mut allgather: impl FnMut(Bounds) -> Result<Vec<Bounds>, E>,
) -> Result<Offset, E> {
    // Each round carries the times at which its sender entered and left the round before.
    let (mut mine, mut bounds, mut begun) = ([now(); 2], [i64::MIN, i64::MAX], 0);
    for round in 0..=ROUNDS {
        let (entered, theirs) = (now(), allgather(mine)?[0]);
        let left = now();
        match round {
            0 => begun = theirs[0],
            _ => bounds = common(bounds, [theirs[0] - mine[1], theirs[1] - mine[0]]),
        }
        mine = [entered, left];
    }
    let all = allgather(if me == 0 { [0; 2] } else { bounds })?;
    let neighbours = all.iter().enumerate().filter(|&(pe, _)| host_of(pe) == host_of(me));
    let [low, high] = neighbours.fold(all[me], |bounds, (_, &theirs)| common(bounds, theirs));
    Ok(Offset { at: mine[1], ahead: low.midpoint(high), error: (high - low) / 2, begun })
}

/// What both bounds allow. If that is nothing, they are not about the same two clocks, and `mine` stand.
fn common(mine: Bounds, other: Bounds) -> Bounds {
    let [low, high] = [mine[0].max(other[0]), mine[1].min(other[1])];
    if low <= high { [low, high] } else { mine }
}

/// The map from this host's clock to the time since the job began.
pub(super) struct Alignment {
    first: Offset,
    /// The nanoseconds that PE 0's clock gains in each of this one's.
    drift: f64,
    /// The most that a time can be wrong by, if the drift is steady.
    pub error: i64,
}

impl Alignment {
    pub fn new(first: Offset, last: Offset) -> Alignment {
        let drift = (last.ahead - first.ahead) as f64 / (last.at - first.at).max(1) as f64;
        Alignment { first, drift, error: first.error.max(last.error) }
    }

    pub fn job_time(&self, time: i64) -> i64 {
        let Offset { at, ahead, begun, .. } = self.first;
        (time + ahead + ((time - at) as f64 * self.drift) as i64 - begun).max(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::{Barrier, Mutex};

    /// PEs 0 and 1 share a host, whose clock is a minute ahead of that of PEs 2 and 3.
    #[test]
    fn a_skew_is_found_within_the_stated_error() {
        const SKEW: i64 = 60_000_000_000;
        let (barrier, board) = (Barrier::new(4), Mutex::new(vec![[0; 2]; 4]));
        let pe = |me: usize| {
            let mut rounds = 0..=ROUNDS;
            let allgather = |mine| {
                board.lock().unwrap()[me] = mine;
                barrier.wait();
                let mut all = board.lock().unwrap().clone();
                barrier.wait();
                if rounds.next().is_some() && me >= 2 {
                    all[0] = all[0].map(|time| time + SKEW);
                }
                Ok::<_, ()>(all)
            };
            measure(me, |pe| pe / 2, allgather).unwrap()
        };
        let offsets = std::thread::scope(|scope| {
            [0, 1, 2, 3].map(|me| scope.spawn(move || pe(me))).map(|pe| pe.join())
        });
        let [_, near, far, other] = offsets.map(Result::unwrap);
        assert_eq!((near.ahead, near.error), (0, 0));
        assert_eq!(far.ahead, other.ahead);
        assert!((far.ahead - SKEW).abs() <= far.error + 1 && far.error < SKEW / 10, "{far:?}");
    }

    #[test]
    fn a_drift_is_spread_over_the_run() {
        let offset = |at, ahead| Offset { at, ahead, error: 0, begun: 5_000 };
        let alignment = Alignment::new(offset(1_000, 4_000), offset(9_000, 6_000));
        assert_eq!([1_000, 5_000, 9_000].map(|time| alignment.job_time(time)), [0, 5_000, 10_000]);
    }
}
