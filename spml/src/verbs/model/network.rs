//! The model's queue pairs and targets. Each [step](Network::step) makes one random thing happen.

use super::{EDGES, HEAP, PES, Shape};
use crate::verbs::nic::{Verb, WorkRequest};
use atomic::{Amo, Width};
use memheap::RemoteKey;
use std::collections::{HashSet, VecDeque};
use std::slice;

struct Entry {
    request: WorkRequest,
    /// The offset at which it acts.
    at: usize,
    /// What was sent inline, or what has been fetched.
    bytes: Vec<u8>,
    executed: bool,
}

#[derive(Default)]
struct Pair {
    pe: usize,
    connected: bool,
    /// The requests that are not complete.
    entries: VecDeque<Entry>,
    /// The unsignalled requests that are complete. They keep their places until a later completion.
    unreported: usize,
    /// The pieces of writes that the target's NIC has acknowledged, and that its memory has yet to get.
    landing: VecDeque<(usize, Vec<u8>)>,
}

#[derive(Default)]
pub struct Target {
    /// What its CPU sees.
    pub memory: Vec<u8>,
    requests: VecDeque<(usize, Amo, *mut u8)>,
    pub executed: u64,
}

impl Target {
    pub fn word(&self, at: usize) -> u64 {
        bytemuck::pod_read_unaligned(&self.memory[at..at + 8])
    }
}

/// Executes an atomic on `memory`, and gives the old value.
pub fn apply(memory: &mut [u8], at: usize, amo: Amo) -> u64 {
    let word = &mut memory[at..at + amo.width.bytes()];
    let old = match amo.width {
        Width::W32 => bytemuck::pod_read_unaligned::<u32>(word).into(),
        Width::W64 => bytemuck::pod_read_unaligned(word),
    };
    // SAFETY: the slice has the atomic's width.
    unsafe { amo.width.write(word.as_mut_ptr(), amo.apply(old)) };
    old
}

pub struct Network {
    shape: Shape,
    random: u64,
    pairs: Vec<Pair>,
    known_keys: HashSet<(usize, usize)>,
    pub targets: [Target; PES],
    pub completions: VecDeque<usize>,
    /// Every request that has been posted, and the calls that it took.
    pub log: Vec<WorkRequest>,
    pub chains: usize,
}

// SAFETY: its pointers lead to buffers that were lent to it.
unsafe impl Send for Network {}

/// The address that a PE has for a segment, which is also different for each.
fn base(pe: usize, segment: usize) -> u64 {
    ((pe * 8 + segment + 1) as u64) << 32
}

impl Network {
    pub fn new(shape: Shape, seed: u64) -> Network {
        Network {
            shape,
            random: seed | 1,
            pairs: Vec::new(),
            known_keys: HashSet::new(),
            targets: [(); PES].map(|()| Target { memory: vec![0; HEAP], ..Target::default() }),
            completions: VecDeque::new(),
            log: Vec::new(),
            chains: 0,
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) as usize % bound
    }

    pub fn key(&mut self, pe: usize, segment: usize) -> Option<RemoteKey> {
        if self.below(3) == 0 {
            self.known_keys.insert((pe, segment));
        }
        let key = RemoteKey { base: base(pe, segment), rkey: segment.try_into().unwrap() };
        self.known_keys.contains(&(pe, segment)).then_some(key)
    }

    pub fn open(&mut self, pe: usize) {
        assert!(self.pairs.iter().all(|pair| pair.pe != pe), "a second queue pair to one peer");
        self.pairs.push(Pair { pe, ..Pair::default() });
    }

    pub fn connect(&mut self, queue: usize) -> bool {
        assert!(!self.pairs[queue].connected, "a queue pair is connected twice");
        self.pairs[queue].connected = self.below(3) == 0;
        self.pairs[queue].connected
    }

    pub fn request(&mut self, pe: usize, at: usize, amo: Amo, old: *mut u8) -> Option<u64> {
        let target = &mut self.targets[pe];
        (target.requests.len() < 4).then(|| {
            target.requests.push_back((at, amo, old));
            target.executed + target.requests.len() as u64
        })
    }

    pub fn post(&mut self, queue: usize, request: WorkRequest) {
        let (pair, limits, local) = (&mut self.pairs[queue], self.shape.limits, request.local);
        let segment = request.remote.key as usize;
        let at = EDGES[segment] + usize::try_from(request.remote.address - base(pair.pe, segment)).unwrap();
        let fetches = pair.entries.iter().filter(|entry| entry.request.verb.fetches()).count();
        assert!(pair.connected, "a post before the connection");
        assert!(at + local.len <= EDGES[segment + 1], "a request crosses a segment's edge");
        assert!((1..=limits.message).contains(&local.len), "a request is empty or too long");
        assert!(pair.entries.len() + pair.unreported < limits.depth, "the send queue overflows");
        assert!(!request.verb.fetches() || fetches < self.shape.fetches, "too many reads and atomics");
        let mut bytes = Vec::new();
        if local.key.is_none() {
            assert!(request.verb == Verb::Write && local.len <= limits.inline, "this cannot go inline");
            // SAFETY: the poster's promise.
            bytes = unsafe { slice::from_raw_parts(local.address, local.len) }.to_vec();
        }
        pair.entries.push_back(Entry { request, at, bytes, executed: false });
        self.log.push(request);
    }

    pub fn step(&mut self) {
        let (choice, pe) = (self.below(8), self.below(PES));
        if choice == 0 {
            return self.run_cpu(pe);
        }
        let Some(queue) = self.pairs.iter().position(|pair| pair.pe == pe) else { return };
        match choice {
            1 => self.land(queue, 1),
            2..5 => self.execute(queue),
            _ => self.complete(queue),
        }
    }

    fn run_cpu(&mut self, pe: usize) {
        let target = &mut self.targets[pe];
        let Some((at, amo, old)) = target.requests.pop_front() else { return };
        let value = apply(&mut target.memory, at, amo);
        if !old.is_null() {
            // SAFETY: the requester's promise.
            unsafe { amo.width.write(old, value) };
        }
        target.executed += 1;
    }

    fn land(&mut self, queue: usize, pieces: usize) {
        let pair = &mut self.pairs[queue];
        for (at, bytes) in pair.landing.drain(..pieces.min(pair.landing.len())) {
            self.targets[pair.pe].memory[at..][..bytes.len()].copy_from_slice(&bytes);
        }
    }

    /// Whether no atomic's store is on its way to `pe`'s memory, so that another PE's may be executed.
    pub fn has_landed(&self, pe: usize) -> bool {
        self.pairs.iter().all(|pair| pair.pe != pe || pair.landing.is_empty())
    }

    /// Executes one of the requests that the ordering rules allow next.
    fn execute(&mut self, queue: usize) {
        let mut allowed = Vec::new();
        for (index, entry) in self.pairs[queue].entries.iter().enumerate() {
            if entry.request.fenced && !allowed.is_empty() {
                break;
            }
            if !entry.executed {
                if allowed.is_empty() || entry.request.verb != Verb::Read {
                    allowed.push(index);
                }
                if entry.request.verb == Verb::Write {
                    break;
                }
            }
        }
        if allowed.is_empty() {
            return;
        }
        let index = allowed[self.below(allowed.len())];
        let Entry { request: WorkRequest { verb, local, .. }, at, .. } = self.pairs[queue].entries[index];
        let cut = if local.len > 8 { self.below(local.len) } else { 0 };
        if verb.fetches() {
            self.land(queue, usize::MAX);
        }
        let pair = &mut self.pairs[queue];
        let (entry, target) = (&mut pair.entries[index], &self.targets[pair.pe]);
        entry.executed = true;
        if verb == Verb::Write {
            // SAFETY: the poster's promise.
            let lent = local.key.map(|_| unsafe { slice::from_raw_parts(local.address, local.len) });
            let (head, tail) = lent.unwrap_or(&entry.bytes).split_at(cut);
            return pair.landing.extend([(at + cut, tail.to_vec()), (at, head.to_vec())]);
        }
        entry.bytes = target.memory[at..at + local.len].to_vec();
        let new = match verb {
            Verb::FetchAdd(operand) => target.word(at).wrapping_add(operand),
            Verb::CompareSwap { expected, new } if expected == target.word(at) => new,
            _ => return,
        };
        pair.landing.push_back((at, new.to_ne_bytes().to_vec()));
    }

    fn complete(&mut self, queue: usize) {
        let pair = &mut self.pairs[queue];
        if !pair.entries.front().is_some_and(|entry| entry.executed) {
            return;
        }
        let Entry { request, bytes, .. } = pair.entries.pop_front().unwrap();
        if request.verb.fetches() {
            // SAFETY: the poster's promise.
            unsafe { request.local.address.copy_from(bytes.as_ptr(), bytes.len()) };
        }
        pair.unreported += 1;
        if request.signalled {
            pair.unreported = 0;
            self.completions.push_back(queue);
            assert!(
                self.completions.len() <= self.shape.limits.completions,
                "the completion queue overflows"
            );
        }
    }
}
