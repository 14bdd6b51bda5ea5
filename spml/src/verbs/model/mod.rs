//! A seeded model of a NIC and its targets, which delays and reorders whatever verbs may, and which
//! panics at whatever verbs forbids. Soft-RoCE does neither.

mod network;
mod tests;

use super::engine::Engine;
use super::handover::lock;
use super::lane::{Host, State, Station, VerbsLane};
use super::nic::{Limits, Local, Nic, WorkRequest};
use atomic::Amo;
use memheap::{RemoteKey, Segments};
use network::Network;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

const PES: usize = 3;
/// The offsets at which the touching segments start, and the one at which the last ends.
const EDGES: [usize; 5] = [0, 1000, 1504, 4504, HEAP];
const HEAP: usize = 16 << 10;
/// The local key of the scratch memory. That of a segment is its index.
const SCRATCH_KEY: u32 = 99;

/// The sizes of a modelled device.
#[derive(Clone, Copy, Debug)]
struct Shape {
    limits: Limits,
    fetches: usize,
    scratch: usize,
}

fn leak_bytes(len: usize) -> *mut u8 {
    vec![0u64; len / 8].leak().as_mut_ptr().cast()
}

struct ModelNic {
    network: &'static Mutex<Network>,
    shape: Shape,
    scratch: Local,
    segments: &'static Segments,
}

// SAFETY: its pointer leads to leaked memory.
unsafe impl Send for ModelNic {}

impl Nic for ModelNic {
    fn limits(&self) -> Limits {
        self.shape.limits
    }

    fn scratch(&self) -> Local {
        self.scratch
    }

    fn segments(&self) -> &'static Segments {
        self.segments
    }

    fn local_key(&self, segment: usize) -> u32 {
        segment.try_into().unwrap()
    }

    fn remote_key(&self, pe: usize, segment: usize) -> Option<RemoteKey> {
        lock(self.network).key(pe, segment)
    }

    fn open(&mut self, pe: usize) {
        lock(self.network).open(pe);
    }

    fn connect(&mut self, queue: usize) -> Option<usize> {
        lock(self.network).connect(queue).then_some(self.shape.fetches)
    }

    unsafe fn post(&mut self, queue: usize, chain: impl Iterator<Item = WorkRequest>) {
        let mut network = lock(self.network);
        network.chains += 1;
        for request in chain {
            let Local { address, len, key } = request.local;
            if let Some(key) = key {
                let segment = self.segments.iter().nth(key as usize);
                let (base, room) =
                    segment.map_or((self.scratch.address, self.scratch.len), |s| (s.base, s.len));
                assert!(
                    address >= base && address.wrapping_add(len) <= base.wrapping_add(room),
                    "wrong local key"
                );
            }
            network.post(queue, request);
        }
    }

    fn poll(&mut self, queues: &mut [usize]) -> usize {
        let completions = &mut lock(self.network).completions;
        let count = completions.len().min(queues.len());
        queues[..count].iter_mut().for_each(|queue| *queue = completions.pop_front().unwrap());
        count
    }
}

/// One PE with one station, and the network around it.
struct Model {
    network: &'static Mutex<Network>,
    station: Station<ModelNic>,
    segments: &'static Segments,
    /// How often the service thread has been called.
    wakes: AtomicUsize,
}

impl Model {
    fn new(shape: Shape, seed: u64) -> &'static Model {
        let (segments, heap) = (&*Box::leak(Box::<Segments>::default()), leak_bytes(HEAP));
        for edges in EDGES.windows(2) {
            segments.push(edges[0], edges[1] - edges[0], heap.wrapping_add(edges[0]));
        }
        let network = &*Box::leak(Box::new(Mutex::new(Network::new(shape, seed))));
        let scratch =
            Local { address: leak_bytes(shape.scratch), len: shape.scratch, key: Some(SCRATCH_KEY) };
        let station =
            Station::new(State::new(Engine::new(ModelNic { network, shape, scratch, segments }, PES)));
        Box::leak(Box::new(Model { network, station, segments, wakes: AtomicUsize::new(0) }))
    }

    fn lane(&'static self, exclusive: bool) -> VerbsLane<Model> {
        VerbsLane::new(self, exclusive)
    }

    fn network(&self) -> MutexGuard<'_, Network> {
        lock(self.network)
    }

    /// This PE's own copy of offset `at`.
    fn heap(&self, at: usize) -> *mut u8 {
        self.segments.resolve(at, 1).unwrap()
    }

    /// Lets time pass while the application computes, with the service thread at work.
    fn compute(&self, steps: usize) {
        for _ in 0..steps {
            self.network().step();
            self.station.help(|state| state.engine.poll());
        }
    }
}

impl Host for Model {
    type Nic = ModelNic;

    fn claim(&'static self) -> (&'static Station<ModelNic>, bool) {
        (&self.station, true)
    }

    fn give_back(&self, _: &'static Station<ModelNic>) {}

    fn wait(&self, mut done: impl FnMut() -> bool) {
        let ended = (0..1_000_000).any(|_| {
            self.network().step();
            done()
        });
        assert!(ended, "a wait does not end");
    }

    fn attend(&self) {
        self.wakes.fetch_add(1, Relaxed);
    }

    unsafe fn request(&self, pe: usize, at: usize, amo: Amo, old: *mut u8, _: bool) -> Option<u64> {
        self.network().request(pe, at, amo, old)
    }

    fn confirm(&self, pe: usize, ticket: u64) -> bool {
        self.network().targets[pe].executed >= ticket
    }
}
