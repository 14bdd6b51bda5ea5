//! How a case is timed.
//!
//! A *batch* is a run of calls with one check of their result. The number of calls doubles until a batch
//! takes long enough; then five are timed. PE 0's clock is the one that counts.

use crate::Hop;
use shmem::{Pod, Result, SymArray, World};
use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

const BATCHES: usize = 5;
/// Reading the clock this often costs about 1%.
const SHORTEST_LAP: Duration = Duration::from_micros(4);

/// How long to time each case, and how closely.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    /// The least time for one batch.
    pub batch: Duration,
    /// Whether to read the clock within a batch too, which finds the tail.
    pub laps: bool,
}

/// The cost of one call, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The mean over the median batch.
    pub median: f64,
    /// The mean over the lap at the 99th percentile.
    pub tail: f64,
    /// What [`Hop`] measured around the median batch: 0 if it changed meanwhile, and 1 without a probe.
    pub hop: f64,
    /// For a case that computes during a transfer, the share of the transfer that this hid.
    pub overlap: Option<f64>,
}

/// What a case runs on. Every PE must make the same calls on it.
pub struct Bench<'w> {
    /// The job.
    pub world: &'w World,
    /// This PE.
    pub me: usize,
    /// The number of PEs.
    pub pes: usize,
    /// The PE that PE 0 works on: the last, which is the likeliest to be on another node.
    pub peer: usize,
    method: Method,
    hop: Option<Hop>,
    nonce: Cell<u64>,
}

/// One batch of calls.
#[derive(Clone)]
pub struct Batch {
    /// How many.
    pub calls: usize,
    /// Differs in every batch, so that nothing left by an earlier one passes a check.
    pub nonce: u64,
    calls_per_lap: usize,
    /// Nanoseconds for each call: over the batch, and over each lap.
    mean: f64,
    laps: Vec<f64>,
    wrong: bool,
}

impl Batch {
    /// Times the calls. `call` is given their numbers.
    #[inline(always)]
    pub fn time(&mut self, call: impl FnMut(usize)) {
        self.time_until(call, || ());
    }

    /// Times the calls, and `finish`, which completes them.
    #[inline(always)]
    pub fn time_until(&mut self, mut call: impl FnMut(usize), finish: impl FnOnce()) {
        let (calls, step) = (self.calls, self.calls_per_lap);
        #[cfg(test)]
        let calls = if crate::cases::tests::SKIP_CALLS.load(std::sync::atomic::Ordering::Relaxed) {
            0
        } else {
            calls
        };
        let mut marks = Vec::with_capacity(calls / step + 1);
        marks.push(Instant::now());
        // The loop has one counter, since a second would take one of the few registers of 32-bit x86.
        let mut i = 0;
        while i < calls {
            let end = black_box(i + step);
            while i < end {
                call(i);
                i += 1;
            }
            marks.push(Instant::now());
        }
        finish();
        self.record(&marks, Instant::now());
    }

    fn record(&mut self, marks: &[Instant], end: Instant) {
        let each =
            |from, to: Instant, calls: usize| to.duration_since(from).as_secs_f64() * 1e9 / calls as f64;
        let finishing = each(marks[marks.len() - 1], end, self.calls);
        self.mean = each(marks[0], end, self.calls);
        self.laps =
            marks.windows(2).map(|lap| each(lap[0], lap[1], self.calls_per_lap) + finishing).collect();
    }

    /// Fails the case unless `holds`.
    pub fn expect(&mut self, holds: bool) {
        self.wrong |= !holds;
    }

    /// The number of the last call, plus the nonce.
    pub fn last(&self) -> u64 {
        self.nonce + self.calls as u64 - 1
    }
}

impl<'w> Bench<'w> {
    /// Prepares to time cases.
    pub fn new(world: &'w World, method: Method, hop: Option<Hop>) -> Self {
        let (me, pes) = (world.my_pe(), world.n_pes());
        Bench { world, me, pes, peer: pes - 1, method, hop, nonce: Cell::new(0) }
    }

    /// A zeroed symmetric array that starts a page.
    ///
    /// # Errors
    /// If the heap has no room.
    pub fn array<T: Pod>(&self, len: usize) -> Result<SymArray<'w, T>> {
        self.world.alloc_aligned(len, 4096)
    }

    /// The PE after this one, in a ring.
    pub fn next(&self) -> usize {
        (self.me + 1) % self.pes
    }

    /// Times batches that PE 0 runs while the others wait.
    ///
    /// # Errors
    /// If a result was wrong.
    pub fn alone(&self, mut run: impl FnMut(&mut Batch)) -> Result<Timing> {
        self.together(|batch| {
            if self.me == 0 {
                run(batch);
            }
        })
    }

    /// Times batches that every PE runs.
    ///
    /// # Errors
    /// If a result was wrong on any PE. All get the error.
    pub fn together(&self, mut run: impl FnMut(&mut Batch)) -> Result<Timing> {
        self.measure(&mut run)
    }

    fn measure(&self, run: &mut dyn FnMut(&mut Batch)) -> Result<Timing> {
        let nanoseconds = |time: Duration| time.as_secs_f64() * 1e9;
        self.batch(run, 1, 1)?;
        let mut last = self.batch(run, 1, 1)?;
        while last.mean * (last.calls as f64) < nanoseconds(self.method.batch) {
            last = self.batch(run, 2 * last.calls, 2 * last.calls)?;
        }
        let in_a_lap = ((nanoseconds(SHORTEST_LAP) / last.mean).ceil() as usize).next_power_of_two();
        let calls_per_lap = if self.method.laps { in_a_lap.min(last.calls) } else { last.calls };

        let hop = || self.hop.as_ref().map_or(1.0, |hop| hop.measure(self.world));
        let (mut means, mut laps) = (Vec::new(), Vec::new());
        for _ in 0..BATCHES {
            let (before, batch, after) = (hop(), self.batch(run, last.calls, calls_per_lap)?, hop());
            let steady = before < 1.5 * after && after < 1.5 * before;
            means.push((batch.mean, if steady { after } else { 0.0 }));
            laps.extend(batch.laps);
        }
        means.sort_by(|a, b| a.0.total_cmp(&b.0));
        laps.sort_by(f64::total_cmp);
        let (median, hop) = means[BATCHES / 2];
        let tail = laps.get(laps.len() * 99 / 100).map_or(median, |lap| lap.max(median));
        Ok(Timing { median, tail, hop, overlap: None })
    }

    /// Runs one batch, and gives every PE the mean that PE 0 saw.
    fn batch(&self, run: &mut dyn FnMut(&mut Batch), calls: usize, calls_per_lap: usize) -> Result<Batch> {
        self.nonce.set(self.nonce.get() + 1009);
        let mut batch = Batch {
            calls,
            nonce: self.nonce.get(),
            calls_per_lap,
            mean: 0.0,
            laps: Vec::new(),
            wrong: false,
        };
        self.world.barrier_all();
        run(&mut batch);
        self.world.barrier_all();
        let first_wrong = self.world.min(if batch.wrong { self.me } else { self.pes });
        if first_wrong < self.pes {
            return Err(shmem::Error::Other(format!("PE {first_wrong} saw a wrong result").into()));
        }
        self.world.broadcast_in_place(std::slice::from_mut(&mut batch.mean), 0);
        Ok(batch)
    }
}
