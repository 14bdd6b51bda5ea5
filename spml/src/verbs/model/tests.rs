//! Lanes against the model.

use super::network::apply;
use super::*;
use crate::Strides;
use crate::net::{Lane, Mode, Signal};
use crate::verbs::card::SCRATCH;
use crate::verbs::nic::Verb;
use crate::verbs::transport::{COMPLETIONS, DEPTH};
use atomic::{Executor, Op, Width};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ops::Range;
use std::{ptr, slice, thread};

/// The sizes that a real card has.
const USUAL: Shape = Shape {
    limits: Limits { depth: DEPTH, completions: COMPLETIONS, inline: 128, message: 1 << 30 },
    fetches: 16,
    scratch: SCRATCH,
};

fn shapes() -> impl Strategy<Value = Shape> {
    let sizes =
        (2..12usize, 1..8usize, prop::sample::select(&[0, 8, 40][..]), 8..900usize, 1..5usize, 13..40usize);
    sizes.prop_map(|(depth, completions, inline, message, fetches, lines)| Shape {
        limits: Limits { depth, completions, inline, message },
        fetches,
        scratch: lines * 64,
    })
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Transfer { put: bool, at: usize, in_heap: bool, blocking: bool, strides: Strides },
    Atomic { word: usize, amo: Amo, by: Executor, blocking: bool },
    Fence,
    Quiet,
    Batch(bool),
    Compute(usize),
}

fn calls() -> impl Strategy<Value = Call> {
    let whole = prop_oneof![1..50usize, 1..2500usize].prop_map(|block| Strides {
        dest: 0,
        source: 0,
        block,
        count: 1,
    });
    let strided = (0..40usize, prop_oneof![0..40usize, 500..600usize], 1..60usize, 2..6usize).prop_map(
        |(dest, source, block, count)| Strides { dest: block + dest, source: block + source, block, count },
    );
    let transfer = (any::<[bool; 3]>(), 900..1600usize, prop_oneof![whole, strided]).prop_map(
        |([put, in_heap, blocking], at, strides)| Call::Transfer { put, at, in_heap, blocking, strides },
    );
    let executors = [
        (Executor::TargetNic, Width::W64),
        (Executor::TargetCpu, Width::W64),
        (Executor::TargetCpu, Width::W32),
    ];
    let atomic =
        (186..190usize, 0..Op::ALL.len(), prop_oneof![Just(0), 0..3usize], 0..4u64, 0..4u64, any::<bool>())
            .prop_map(move |(word, op, by, operand, compare, blocking)| {
                let (by, width) = executors[by];
                Call::Atomic { word, amo: Amo { op: Op::ALL[op], width, operand, compare }, by, blocking }
            });
    prop_oneof![
        8 => transfer,
        10 => atomic,
        1 => Just(Call::Fence),
        1 => Just(Call::Quiet),
        1 => any::<bool>().prop_map(Call::Batch),
        1 => (0..40usize).prop_map(Call::Compute),
    ]
}

/// Runs calls on a lane, with a fence wherever two touch the same bytes, and on plain arrays.
struct Program {
    model: &'static Model,
    lane: VerbsLane<Model>,
    expected: [Vec<u8>; PES],
    unfenced: Vec<(usize, Range<usize>)>,
    /// Local buffers, and what they must hold after the next quiet.
    results: Vec<(*mut u8, Vec<u8>)>,
    outside: *mut u8,
    /// How much of the heap, and of the memory outside it, is lent until the next quiet.
    lent: usize,
    fill: u8,
}

fn bytes<'a>(buffer: *mut u8, len: usize) -> &'a mut [u8] {
    // SAFETY: each caller passes a leaked buffer that the model is not using at that moment.
    unsafe { slice::from_raw_parts_mut(buffer, len) }
}

impl Program {
    fn quiet(&mut self) {
        self.lane.quiet();
        let network = self.model.network();
        assert!(network.targets.iter().map(|target| &target.memory).eq(&self.expected), "wrong remote bytes");
        assert!(self.results.drain(..).all(|(buffer, wanted)| *bytes(buffer, wanted.len()) == wanted));
        self.lent = 0;
    }

    /// A fresh buffer for an operation on `range` of `pe`.
    fn prepare(&mut self, pe: usize, range: Range<usize>, len: usize, in_heap: bool) -> *mut u8 {
        if self.lent + len > HEAP {
            self.quiet();
        }
        if self
            .unfenced
            .iter()
            .any(|(other, used)| *other == pe && used.start < range.end && range.start < used.end)
        {
            self.lane.fence();
            self.unfenced.clear();
        }
        self.unfenced.push((pe, range));
        let buffer = if in_heap { self.model.heap(self.lent) } else { self.outside.wrapping_add(self.lent) };
        self.lent += len;
        bytes(buffer, len).fill_with(|| {
            self.fill = self.fill % 251 + 1;
            self.fill
        });
        buffer
    }

    fn transfer(&mut self, pe: usize, put: bool, at: usize, in_heap: bool, blocking: bool, strides: Strides) {
        let (there, here) = if put { (strides.dest, strides.source) } else { (strides.source, strides.dest) };
        let (len, block) = (strides.span(here).unwrap(), strides.block);
        let buffer = self.prepare(pe, at..at + strides.span(there).unwrap(), len, in_heap);
        let mut local = bytes(buffer, len).to_vec();
        for nth in 0..strides.count {
            let (remote, local) =
                (&mut self.expected[pe][at + nth * there..][..block], &mut local[nth * here..][..block]);
            if put { remote.copy_from_slice(local) } else { local.copy_from_slice(remote) }
        }
        let mode = if blocking || strides.count > 1 { Mode::Blocking } else { Mode::NonBlocking };
        // SAFETY: the buffer is not used again until the mode allows.
        unsafe {
            match (put, strides.count) {
                (true, 1) => self.lane.put(pe, at, buffer, len, mode),
                (true, _) => self.lane.put_strided(pe, at, buffer, strides),
                (false, 1) => self.lane.get(pe, at, buffer, len, mode),
                (false, _) => self.lane.get_strided(pe, at, buffer, strides),
            }
        }
        if mode == Mode::Blocking {
            assert!(*bytes(buffer, len) == local, "a blocking get has not arrived");
            local.fill(0xee);
            bytes(buffer, len).fill(0xee);
        }
        self.results.push((buffer, local));
    }

    fn run(&mut self, pe: usize, call: Call) {
        match call {
            Call::Transfer { put, at, in_heap, blocking, strides } => {
                self.transfer(pe, put, at, in_heap, blocking, strides)
            }
            Call::Atomic { word, amo, by, blocking } => {
                let (at, width) = (word * 8, amo.width.bytes());
                let buffer = self.prepare(pe, at..at + width, width, false);
                let wanted = self.expected[pe][at..at + width].to_vec();
                let old = apply(&mut self.expected[pe], at, amo);
                if blocking {
                    assert_eq!(self.lane.fetch(pe, at, amo, by), old);
                } else {
                    // SAFETY: the buffer is not used again until the next quiet.
                    unsafe { self.lane.update(pe, at, amo, by, buffer) };
                    self.results.push((buffer, wanted));
                }
            }
            Call::Fence => self.lane.fence(),
            Call::Quiet => self.quiet(),
            Call::Batch(batching) => self.lane.set_batching(batching),
            Call::Compute(steps) => self.model.compute(steps),
        }
    }
}

fn update(lane: &impl Lane, pe: usize, at: usize, op: Op, operand: u64) {
    // SAFETY: nothing is fetched.
    unsafe { lane.update(pe, at, Amo::new(op, Width::W64, operand), Executor::TargetNic, ptr::null_mut()) };
}

fn put(lane: &impl Lane, pe: usize, at: usize, source: &[u8]) {
    // SAFETY: the put is blocking.
    unsafe { lane.put(pe, at, source.as_ptr(), source.len(), Mode::Blocking) };
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, ..Default::default() })]

    #[test]
    fn a_fenced_program_acts_as_if_in_order(
        shape in shapes(), seed: u64, exclusive: bool, calls in prop::collection::vec((0..2usize, calls()), 1..60),
    ) {
        let model = Model::new(shape, seed);
        let (lane, expected, outside) = (model.lane(exclusive), [(); PES].map(|()| vec![0; HEAP]), leak_bytes(HEAP));
        let mut program = Program { model, lane, expected, outside, unfenced: vec![], results: vec![], lent: 0, fill: 0 };
        calls.into_iter().for_each(|(pe, call)| program.run(pe, call));
        program.quiet();
    }

    #[test]
    fn a_signal_follows_its_payload_while_the_sender_computes(
        shape in shapes(), seed: u64, len in 0..3000usize, [set, nic, batching] in any::<[bool; 3]>(),
    ) {
        let model = Model::new(shape, seed);
        let (lane, by) = (model.lane(true), if nic { Executor::TargetNic } else { Executor::TargetCpu });
        let signal = Signal { at: 0, amo: Amo::new(if set { Op::Set } else { Op::Add }, Width::W64, 5), by };
        lane.set_batching(batching);
        bytes(model.heap(0), len).fill(7);
        // SAFETY: the heap is not changed again.
        unsafe { lane.put_signal(1, 800, model.heap(0), len, Mode::NonBlocking, signal) };
        let signalled = (0..100_000).any(|_| {
            model.compute(1);
            model.network().targets[1].word(0) == 5
        });
        prop_assert!(signalled && model.network().targets[1].memory[800..800 + len].iter().all(|&byte| byte == 7));
    }

    #[test]
    fn retries_beat_a_rival_while_the_caller_computes(shape in shapes(), seed: u64) {
        let model = Model::new(shape, seed);
        let (lane, mut rival) = (model.lane(true), 1u64);
        model.network().targets[1].memory[..8].copy_from_slice(&(rival << 32).to_ne_bytes());
        update(&lane, 1, 0, Op::Xor, 0b101);
        prop_assert_eq!(model.wakes.load(Relaxed), 1);
        for turn in 0..2000 {
            model.compute(1);
            let mut network = model.network();
            if turn < 100 && network.has_landed(1) {
                apply(&mut network.targets[1].memory, 0, Amo::new(Op::Add, Width::W64, 1 << 32));
                rival += 1;
            }
        }
        prop_assert_eq!(model.network().targets[1].word(0), rival << 32 | 0b101);
        prop_assert!(!model.station.is_handed());
    }
}

#[test]
fn threads_share_a_lane() {
    let model = Model::new(Shape { fetches: 2, ..USUAL }, 1);
    let lane = &model.lane(false);
    thread::scope(|scope| {
        for me in 0..4u8 {
            scope.spawn(move || {
                for round in 0..50 {
                    let (at, payload) = (1000 + 200 * usize::from(me), [me * 50 + round; 200]);
                    put(lane, 1, at, &payload);
                    update(lane, 2, 0, Op::Add, 1);
                    update(lane, 2, 8, Op::Or, 1 << round);
                    lane.quiet();
                    assert_eq!(model.network().targets[1].memory[at..at + 200], payload);
                }
            });
        }
    });
    let network = model.network();
    assert_eq!([0, 8].map(|at| network.targets[2].word(at)), [200, (1 << 50) - 1]);
}

#[test]
fn a_small_put_is_one_inline_request_and_takes_no_lock() {
    let model = Model::new(USUAL, 1);
    let lane = model.lane(true);
    let _blocked = model.station.block();
    put(&lane, 1, 8, &[1; 8]);
    let network = model.network();
    assert!(matches!(
        network.log[..],
        [WorkRequest { verb: Verb::Write, local: Local { key: None, len: 8, .. }, .. }]
    ));
    assert_eq!(model.wakes.load(Relaxed), 0);
}

#[test]
fn a_heap_to_heap_transfer_copies_nothing() {
    let model = Model::new(USUAL, 1);
    let (lane, buffer) = (model.lane(true), model.heap(5000));
    // SAFETY: both are blocking.
    unsafe {
        lane.put(1, 6000, buffer, 10_000, Mode::Blocking);
        lane.get(1, 6000, buffer, 10_000, Mode::Blocking);
    }
    let log: Vec<_> =
        model.network().log.iter().map(|sent| (sent.verb, sent.local.address, sent.local.len)).collect();
    assert_eq!(log, [(Verb::Write, buffer, 10_000), (Verb::Read, buffer, 10_000)]);
}

#[test]
fn a_run_of_puts_makes_at_most_one_completion_in_32() {
    for (len, in_heap) in [(8, false), (1024, false), (4096, true)] {
        let model = Model::new(USUAL, 1);
        let (lane, source) = (model.lane(true), if in_heap { model.heap(5000) } else { leak_bytes(len) });
        for nth in 0..3000 {
            // SAFETY: the source is never changed.
            unsafe { lane.put(nth % PES, 5000, source, len, Mode::NonBlocking) };
        }
        lane.quiet();
        let completions = model.network().log.iter().filter(|request| request.signalled).count();
        assert!(completions <= 3000 / 32, "{completions} completions for puts of {len} bytes");
    }
}

#[test]
fn a_batch_is_one_chain_for_each_peer_and_leaves_by_itself() {
    let model = Model::new(USUAL, 1);
    let lane = model.lane(true);
    (0..2).for_each(|pe| put(&lane, pe, 0, &[0]));
    lane.set_batching(true);
    (0..20).for_each(|nth| put(&lane, nth % 2, nth, &[1]));
    assert_eq!((model.network().chains, model.wakes.load(Relaxed)), (2, 1));
    model.compute(5000);
    let network = model.network();
    assert_eq!((network.chains, network.log.len(), network.targets[1].memory[19]), (4, 22, 1));
}

#[test]
fn a_station_is_idle_only_when_its_puts_have_landed() {
    for exclusive in [false, true] {
        let model = Model::new(USUAL, 1);
        let (lane, is_idle) = (model.lane(exclusive), || model.station.is_idle(|state| state.engine.drain()));
        put(&lane, 1, 0, &[1]);
        assert!(!is_idle());
        if exclusive {
            lane.quiet();
        }
        model.wait(is_idle);
        assert_eq!(model.network().targets[1].memory[0], 1);
    }
}
