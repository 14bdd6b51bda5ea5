//! A whole job in one process, for PE counts that a machine cannot start.
//!
//! Each PE is a thread, and only one runs at a time. Whenever it waits, a seeded choice runs another PE
//! or delivers something from the network, which delays and reorders all that a transport may.

mod tests;

use crate::flags::Flags;
use crate::medium::{Medium, STAGE};
use crate::team::Team;
use spml::Members;
use spml::wait::WaitKind;
use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};

/// A window holds the flags, the stage and then the heap.
const STAGE_AT: usize = size_of::<Flags>();
const HEAP_AT: usize = STAGE_AT + 2 * STAGE;

/// What one PE did on the network.
#[derive(Clone, Debug, Default)]
struct Traffic {
    /// The longest chain of messages that led to it.
    steps: usize,
    bytes: usize,
    peers: HashSet<usize>,
}

enum Event {
    Run(usize),
    /// Delivers the oldest message from one PE to another.
    Message(usize, usize),
    Put {
        from: usize,
        to: usize,
        at: usize,
        data: Vec<u8>,
    },
}

/// Messages with the steps that led to each, by sender and receiver.
type Queues = HashMap<(usize, usize), VecDeque<(usize, Vec<u8>)>>;

#[derive(Default)]
struct State {
    seed: u64,
    events: Vec<Event>,
    /// Whether each PE is waiting, with no `Run` among the events.
    blocked: Vec<bool>,
    running: usize,
    in_flight: Queues,
    arrived: Queues,
    open_puts: Vec<usize>,
    traffic: Vec<Traffic>,
    failure: Option<String>,
}

struct Simulation {
    node_of: Vec<usize>,
    nodes: HashMap<usize, Vec<usize>>,
    /// The address of each PE's window.
    windows: Vec<usize>,
    heap: usize,
    threads: Vec<OnceLock<Thread>>,
    /// The PE that may run. Each store pairs with that PE's load in `await_turn`, as does `failed`.
    turn: AtomicUsize,
    failed: AtomicBool,
    state: Mutex<State>,
}

/// One PE of a simulation.
#[derive(Clone, Copy)]
struct Pe<'a>(&'a Simulation, usize);

/// Runs `program` on each member of a team, in a job whose PEs are on the nodes `node_of`, with `heap`
/// bytes each. Gives each member's traffic, or the first failure.
fn simulate(
    seed: u64,
    node_of: &[usize],
    members: &Members,
    heap: usize,
    program: impl Fn(&Team<Pe>, *mut u8) + Sync,
) -> Result<Vec<Traffic>, String> {
    let mut memory: Vec<_> =
        node_of.iter().map(|_| vec![0u8; align_of::<Flags>() + HEAP_AT + heap]).collect();
    let mut nodes = HashMap::<_, Vec<_>>::new();
    members.iter().for_each(|pe| nodes.entry(node_of[pe]).or_default().push(pe));
    let job = &Simulation {
        node_of: node_of.to_vec(),
        nodes,
        windows: memory
            .iter_mut()
            .map(|window| window.as_mut_ptr().expose_provenance().next_multiple_of(align_of::<Flags>()))
            .collect(),
        heap,
        threads: node_of.iter().map(|_| OnceLock::new()).collect(),
        turn: AtomicUsize::new(usize::MAX),
        failed: AtomicBool::new(false),
        state: Mutex::new(State {
            seed,
            events: members.iter().map(Event::Run).collect(),
            blocked: vec![false; node_of.len()],
            running: members.len(),
            open_puts: vec![0; node_of.len()],
            traffic: vec![Traffic::default(); node_of.len()],
            ..State::default()
        }),
    };
    thread::scope(|scope| {
        for pe in members.iter().map(|pe| Pe(job, pe)) {
            let run = || {
                let program = &program;
                move || {
                    pe.live(|| {
                        program(
                            &Team::new(pe, members.clone(), 0, |_| 0),
                            pe.window(pe.1).wrapping_add(HEAP_AT),
                        )
                    })
                }
            };
            let thread = thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, run()).unwrap();
            job.threads[pe.1].get_or_init(|| thread.thread().clone());
        }
        job.pass_turn();
    });
    let state = job.lock();
    state
        .failure
        .clone()
        .map_or_else(|| Ok(members.iter().map(|pe| state.traffic[pe].clone()).collect()), Err)
}

impl State {
    fn wake(&mut self, pe: usize) {
        if std::mem::take(&mut self.blocked[pe]) {
            self.events.push(Event::Run(pe));
        }
    }

    fn count(&mut self, from: usize, to: usize, bytes: usize) {
        self.traffic[from].bytes += bytes;
        self.traffic[from].peers.insert(to);
    }
}

impl Simulation {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Handles random events until one runs a PE.
    fn pass_turn(&self) {
        let mut state = self.lock();
        while !state.events.is_empty() {
            state.seed = state.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let pick = (state.seed >> 33) as usize % state.events.len();
            match state.events.swap_remove(pick) {
                Event::Run(pe) => {
                    self.turn.store(pe, Release);
                    return self.threads[pe].get().unwrap().unpark();
                }
                Event::Message(from, to) => {
                    let message = state.in_flight.get_mut(&(from, to)).and_then(VecDeque::pop_front).unwrap();
                    state.arrived.entry((from, to)).or_default().push_back(message);
                    state.wake(to);
                }
                Event::Put { from, to, at, data } => {
                    assert!(at >= HEAP_AT && at + data.len() <= HEAP_AT + self.heap);
                    // SAFETY: the range is in the heap, and no PE is running.
                    unsafe { Pe(self, to).window(to).add(at).copy_from(data.as_ptr(), data.len()) };
                    state.open_puts[from] -= 1;
                    state.wake(from);
                }
            }
        }
        if state.running > 0 {
            drop(state);
            self.abort("deadlock");
        }
    }

    fn abort(&self, message: &str) {
        self.lock().failure.get_or_insert_with(|| message.to_owned());
        if !self.failed.swap(true, Release) {
            self.threads.iter().filter_map(OnceLock::get).for_each(Thread::unpark);
        }
    }
}

impl Pe<'_> {
    fn live(self, program: impl FnOnce()) {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            self.await_turn();
            program();
        }));
        if outcome.is_err() {
            return self.0.abort("a PE panicked");
        }
        self.0.lock().running -= 1;
        self.wake_node();
        self.0.pass_turn();
    }

    fn await_turn(self) {
        while self.0.turn.load(Acquire) != self.1 {
            if self.0.failed.load(Acquire) {
                panic::resume_unwind(Box::new(()));
            }
            thread::park();
        }
    }

    /// This PE may have posted a flag.
    fn wake_node(self) {
        let mut state = self.0.lock();
        self.0.nodes[&self.node_of(self.1)].iter().for_each(|&pe| state.wake(pe));
    }
}

// SAFETY: the windows outlive the threads, and have room for the one team's stage.
unsafe impl Medium for Pe<'_> {
    fn my_pe(&self) -> usize {
        self.1
    }

    fn node_of(&self, pe: usize) -> usize {
        self.0.node_of[pe]
    }

    fn shares_core(&self, pe: usize) -> bool {
        pe % 3 == self.1 % 3
    }

    fn window(&self, pe: usize) -> *mut u8 {
        assert_eq!(self.node_of(pe), self.node_of(self.1));
        std::ptr::with_exposed_provenance_mut(self.0.windows[pe])
    }

    fn shared_offset(&self, address: *const u8, len: usize) -> Option<usize> {
        address.addr().checked_sub(self.0.windows[self.1]).filter(|at| at + len <= HEAP_AT + self.0.heap)
    }

    fn new_stage(&self) -> usize {
        STAGE_AT
    }

    fn reach(&self, _: usize) {}

    fn retire(&self, _: usize, _: Option<usize>, _: impl Iterator<Item = (usize, usize)> + Clone) {}

    fn wait(&self, _: WaitKind, _: &dyn Fn() -> String, mut done: impl FnMut() -> bool) {
        self.wake_node();
        while !done() {
            self.0.lock().blocked[self.1] = true;
            self.0.turn.store(usize::MAX, Release);
            self.0.pass_turn();
            self.await_turn();
        }
    }

    fn send(&self, pe: usize, _: u128, parts: &[&[u8]]) {
        assert_ne!(self.node_of(pe), self.node_of(self.1));
        let mut state = self.0.lock();
        let steps = state.traffic[self.1].steps + 1;
        state.count(self.1, pe, parts[0].len());
        state.in_flight.entry((self.1, pe)).or_default().push_back((steps, parts.concat()));
        state.events.push(Event::Message(self.1, pe));
    }

    fn try_receive(&self, pe: usize, _: u128) -> Option<Vec<u8>> {
        let mut state = self.0.lock();
        let (steps, message) = state.arrived.get_mut(&(pe, self.1))?.pop_front()?;
        state.traffic[self.1].steps = steps.max(state.traffic[self.1].steps);
        Some(message)
    }

    unsafe fn put(&self, to: usize, at: usize, source: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        let (mut state, data) = (self.0.lock(), unsafe { std::slice::from_raw_parts(source, len) }.to_vec());
        state.count(self.1, to, len);
        state.open_puts[self.1] += 1;
        state.events.push(Event::Put { from: self.1, to, at, data });
    }

    fn quiet(&self) {
        self.wait(WaitKind::Collective, &String::new, || self.0.lock().open_puts[self.1] == 0);
    }

    fn fail(&self, message: &str) -> ! {
        self.0.abort(message);
        panic::resume_unwind(Box::new(()))
    }

    fn abandon(&self) {
        self.0.abort("a PE panicked");
    }
}
