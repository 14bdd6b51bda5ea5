//! A random program of puts, gets, atomics and collectives, against a sequential model.
//!
//! Every PE draws the whole program, applies all of it to a model of all PEs' memory, and runs its own part.
//! The program has no races: in each epoch a region has one user, and a counter takes only additions. It
//! fences and quiets only where the standard says that it must.

use crate::{rng, scaled};
use fastrand::Rng;
use oxshmem_tests::{Layout, assert_same, noise};
use shmem::{Result, Signal, SymArray, World, op};
use std::ops::Range;
use std::time::Duration;

const PES: usize = 4;
/// The words of a region. Each PE has one for each user.
const REGION: usize = 6000;

struct Run<'w> {
    world: &'w World,
    rng: Rng,
    memory: SymArray<'w, u64>,
    counters: SymArray<'w, u32>,
    signals: SymArray<'w, u64>,
    model: Vec<Model>,
    /// This PE's writes since its last quiet: the target, the words, and whether a fence has followed.
    under_way: Vec<(usize, Range<usize>, bool)>,
}

/// What one PE must hold.
#[derive(Clone)]
struct Model {
    memory: Vec<u64>,
    counters: [u32; 3],
    signals: u64,
}

impl Run<'_> {
    /// Orders this PE's next access after its earlier writes to the same words.
    fn order(&mut self, pe: usize, words: &Range<usize>, fetches: bool) {
        let overlap = |other: &Range<usize>| other.start < words.end && words.start < other.end;
        let mut earlier = self.under_way.iter().filter(|(target, other, _)| *target == pe && overlap(other));
        if fetches && earlier.clone().count() > 0 {
            self.world.quiet();
            self.under_way.clear();
        } else if earlier.any(|(.., fenced)| !fenced) {
            self.world.fence();
            self.under_way.iter_mut().for_each(|(.., fenced)| *fenced = true);
        }
        self.under_way.push((pe, words.clone(), false));
    }

    /// One operation by `user`, within `region` of a random PE.
    fn operate(&mut self, user: usize, region: usize) {
        let (world, rng) = (self.world, &mut self.rng);
        let (pe, kind, value) = (rng.usize(..PES), rng.usize(..12), rng.u64(..));
        let longest = [3, 40, 600, REGION][rng.usize(..4)];
        let len = if kind < 5 { rng.usize(1..=longest) } else { 1 };
        // Most operations start near the front, so that they overlap.
        let start = region * REGION + rng.usize(..=(REGION - len).min(longest));
        let (words, mine, data) =
            (start..start + len, user == world.my_pe(), noise::<u64>(value as usize, len));
        if mine && kind != 11 {
            self.order(pe, &words, matches!(kind, 3 | 4 | 8..));
        }
        let (model, slice, word) =
            (&mut self.model[pe], self.memory.slice(words.clone()), self.memory.at(start));
        let (old, counter, expected) = (model.memory[start], value as usize % 3, value & 1);
        if mine {
            let mut back = vec![0; len];
            match kind {
                0 => world.put(slice, &data, pe),
                1 => world.put_signal(slice, &data, self.signals.at(0), Signal::Add(value), pe),
                2 => world.iput(slice, &data, 3, 3, len.div_ceil(3), pe),
                3 => world.get(&mut back, slice, pe),
                4 => world.iget(&mut back, slice, 1, 1, len, pe),
                5 => world.p(word, value, pe),
                6 => world.atomic_add(word, value, pe),
                7 => world.atomic_xor(word, value, pe),
                8 => back[0] = world.atomic_swap(word, value, pe),
                9 => back[0] = world.atomic_compare_swap(word, old ^ expected, value, pe),
                10 => back[0] = world.atomic_fetch_or(word, value, pe),
                _ => world.atomic_add(self.counters.at(counter), value as u32, pe),
            }
            if matches!(kind, 3 | 4 | 8..=10) {
                assert_same(&back, &model.memory[words.clone()], (kind, pe, start));
            }
        }
        let target = &mut model.memory[words];
        match kind {
            0 | 1 => target.copy_from_slice(&data),
            2 => (0..len).step_by(3).for_each(|i| target[i] = data[i]),
            5 | 8 => target[0] = value,
            6 => target[0] = old.wrapping_add(value),
            7 => target[0] ^= value,
            9 if expected == 0 => target[0] = value,
            10 => target[0] |= value,
            11 => model.counters[counter] = model.counters[counter].wrapping_add(value as u32),
            _ => {}
        }
        if kind == 1 {
            model.signals = model.signals.wrapping_add(value);
        }
    }

    /// One collective on a random team, from one region to another.
    fn collective(&mut self) -> Result<()> {
        let rng = &mut self.rng;
        let (first, stride) = (rng.usize(..PES), [-2, -1, 1, 1, 3][rng.usize(..5)]);
        let next = |pe: &usize| pe.checked_add_signed(stride).filter(|&next| next < PES);
        let members = Vec::from_iter(std::iter::successors(Some(first), next));
        let (size, kind, root) = (members.len(), rng.usize(..5), rng.usize(..members.len()));
        let longest = [4, 60, REGION / size][rng.usize(..3)];
        let (block, from) = (rng.usize(..=longest), rng.usize(..PES));
        let (len, to) = (block * size, (from + rng.usize(1..PES)) % PES);
        let (dest, source) = (to * REGION..to * REGION + len, from * REGION..from * REGION + len);

        if let Some(team) = self.world.split_strided(first, stride, size)? {
            let (dest, source) = (self.memory.slice(dest.clone()), self.memory.slice(source.clone()));
            match kind {
                0 => team.broadcast(dest, source, root),
                1 => team.fcollect(dest, source.slice(..block)),
                2 => team.alltoall(dest, source),
                3 => team.reduce(op::Sum, dest, source),
                _ => team.sum_inscan(dest, source),
            }
        }
        let inputs = Vec::from_iter(members.iter().map(|&pe| self.model[pe].memory[source.clone()].to_vec()));
        let sum =
            |count: usize, i: usize| inputs[..count].iter().fold(0, |sum, row| row[i].wrapping_add(sum));
        for (rank, &pe) in members.iter().enumerate() {
            for (i, word) in self.model[pe].memory[dest.clone()].iter_mut().enumerate() {
                *word = match kind {
                    0 => inputs[root][i],
                    1 => inputs[i / block][i % block],
                    2 => inputs[i / block][rank * block + i % block],
                    3 => sum(size, i),
                    _ => sum(rank + 1, i),
                };
            }
        }
        Ok(())
    }

    fn epoch(&mut self, number: usize) -> Result<()> {
        let (world, shift) = (self.world, self.rng.usize(..PES));
        let batching = self.rng.bool();
        let mut operations = || {
            for _ in 0..self.rng.usize(..200) {
                let user = self.rng.usize(..PES);
                self.operate(user, (user + shift) % PES);
            }
        };
        if batching {
            world.batch(operations)
        } else {
            operations()
        }
        world.barrier_all();
        self.under_way.clear();
        self.collective()?;

        let model = &self.model[world.my_pe()];
        assert_same(&self.memory.to_vec(), &model.memory, ("epoch", number));
        assert_eq!(
            (self.counters.to_vec(), self.signals.at(0).read()),
            (model.counters.into(), model.signals)
        );
        world.sync();
        Ok(())
    }
}

#[test]
#[ignore = "a soak"]
fn a_random_program_agrees_with_a_sequential_model() {
    for job in Layout::jobs(PES) {
        job.timeout(Duration::from_secs(3600)).run(|world| {
            Layout::assert_in_force(world);
            let mut run = Run {
                world,
                rng: rng(),
                memory: world.alloc(PES * REGION)?,
                counters: world.alloc(3)?,
                signals: world.alloc(1)?,
                model: vec![Model { memory: vec![0; PES * REGION], counters: [0; 3], signals: 0 }; PES],
                under_way: Vec::new(),
            };
            (0..scaled(2000)).try_for_each(|number| run.epoch(number))
        });
    }
}
