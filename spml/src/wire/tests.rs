//! Two endpoints joined by a network that cuts and delays bytes, and one endpoint fed nonsense.

use super::frame::{Blocks, Header};
use super::*;
use crate::Strides;
use atomic::{Amo, Op, Width};
use memheap::Segments;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::VecDeque;
use std::io::Read;
use std::{ptr, slice};

/// Memory has a half that is written, and a half that is only read: gets are not ordered against later puts.
const HALF: usize = 3 * COPY_LIMIT;
const GUARD: usize = 64;

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|i| (seed + i + i / 251).to_le_bytes()[0]).collect()
}

/// An endpoint over two touching segments, with bytes on both sides that are in neither.
struct Side {
    endpoint: Endpoint,
    memory: Vec<u64>,
    messages: Vec<Message>,
}

impl Side {
    fn new() -> Side {
        let mut memory: Vec<u64> = bytemuck::pod_collect_to_vec(&pattern(0, 2 * (HALF + GUARD)));
        let (segments, base) = (Box::leak(Box::<Segments>::default()), memory.as_mut_ptr().cast::<u8>());
        segments.push(0, COPY_LIMIT, base.wrapping_add(GUARD));
        segments.push(COPY_LIMIT, 2 * HALF - COPY_LIMIT, base.wrapping_add(GUARD + COPY_LIMIT));
        // SAFETY: the memory lives as long as the endpoint.
        Side { endpoint: unsafe { Endpoint::new(segments) }, memory, messages: Vec::new() }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: it is the vector's own memory, and the endpoint is idle while it is borrowed.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), 8 * self.memory.len()) }
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.endpoint.receive(bytes, &mut |message| self.messages.push(message))
    }

    /// Takes bytes the way a socket's owner does, writing large payloads itself.
    fn receive_directly(&mut self, bytes: &[u8]) {
        let (to, room) = self.endpoint.destination().unwrap_or((ptr::dangling_mut(), 0));
        let (direct, rest) = bytes.split_at(room.min(bytes.len()));
        // SAFETY: the destination has that much room.
        unsafe {
            to.copy_from(direct.as_ptr(), direct.len());
            self.endpoint.received(direct.len(), &mut |message| self.messages.push(message));
        }
        self.receive(rest).unwrap();
    }
}

#[derive(Clone, Debug)]
enum Operation {
    Put(usize, Strides),
    Get(usize, Strides),
    Atomic(usize, Amo, bool),
    Message(u128, Vec<usize>),
}

fn length() -> impl Strategy<Value = usize> {
    prop_oneof![1..40usize, COPY_LIMIT - 2..COPY_LIMIT + 3, 1..HALF]
}

/// A place and a shape that fit in half the memory on both sides. One block is a plain transfer.
fn transfer() -> impl Strategy<Value = (usize, Strides)> {
    let count = prop_oneof![Just(1), 1..5000usize];
    (length(), count, 0..20usize, 0..20usize, 0..HALF).prop_map(|(block, count, gap, other_gap, at)| {
        let count = count.min(HALF / (block + 20)).max(1);
        let strides = Strides { dest: block + gap, source: block + other_gap, block, count };
        (at % (HALF + 1 - strides.span(block + 20).unwrap()), strides)
    })
}

fn operation() -> impl Strategy<Value = Operation> {
    let atomic = (0..4usize, 0..Op::ALL.len(), any::<bool>(), 0..3u64, 0..3u64, any::<bool>());
    prop_oneof![
        transfer().prop_map(|(at, strides)| Operation::Put(at, strides)),
        transfer().prop_map(|(at, strides)| Operation::Get(HALF + at, strides)),
        atomic.prop_map(|(word, op, wide, operand, compare, fetch)| {
            let amo =
                Amo { op: Op::ALL[op], width: if wide { Width::W64 } else { Width::W32 }, operand, compare };
            Operation::Atomic(word * amo.width.bytes(), amo, fetch)
        }),
        (any::<u128>(), vec(length(), 0..3)).prop_map(|(tag, parts)| Operation::Message(tag, parts)),
    ]
}

fn copy_blocks(dest: &mut [u8], source: &[u8], strides: Strides) {
    for i in 0..strides.count {
        dest[i * strides.dest..][..strides.block]
            .copy_from_slice(&source[i * strides.source..][..strides.block]);
    }
}

/// One direction: the bytes on their way, and what the sender's operations must lead to.
struct Flow {
    in_flight: VecDeque<u8>,
    target: Side,
    messages: Vec<Message>,
    /// Each local buffer, and what it must hold in the end.
    buffers: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Flow {
    fn new() -> Flow {
        Flow { in_flight: VecDeque::new(), target: Side::new(), messages: Vec::new(), buffers: Vec::new() }
    }

    fn start(&mut self, endpoint: &mut Endpoint, operation: &Operation) {
        let mut local = pattern(self.buffers.len() + 1, HALF);
        let mut expected = local.clone();
        let model = &mut bytemuck::cast_slice_mut::<u64, u8>(&mut self.target.memory)[GUARD..];
        let requests: Vec<Request> = match *operation {
            Operation::Put(at, strides) => {
                copy_blocks(&mut model[at..], &local, strides);
                Request::put_strided(at, local.as_ptr(), strides).collect()
            }
            Operation::Get(at, strides) => {
                copy_blocks(&mut expected, &model[at..], strides);
                Request::get_strided(at, local.as_mut_ptr(), strides).collect()
            }
            Operation::Atomic(at, amo, fetch) => {
                // SAFETY: the word is in the model, and aligned.
                let old = unsafe { amo.execute(model[at..].as_mut_ptr()) };
                if fetch {
                    // SAFETY: the buffer is larger than a word.
                    unsafe { amo.width.write(expected.as_mut_ptr(), old) };
                }
                vec![Request::Atomic {
                    at,
                    amo,
                    old: if fetch { local.as_mut_ptr() } else { ptr::null_mut() },
                }]
            }
            Operation::Message(tag, ref lengths) => {
                let parts = Vec::from_iter(lengths.iter().map(|&len| &local[..len]));
                // SAFETY: the buffer is kept until the end.
                unsafe { endpoint.submit_message(tag, &parts) };
                self.messages.push(Message { tag, bytes: parts.concat() });
                Vec::new()
            }
        };
        for request in requests {
            // SAFETY: the buffer is kept until the end.
            unsafe { endpoint.submit(request) };
        }
        self.buffers.push((local, expected));
    }

    /// Takes up to `sent` bytes from one side, and gives up to `delivered` to the other.
    fn carry(&mut self, from: &mut Side, to: &mut Side, (sent, delivered, direct): (usize, usize, bool)) {
        let mut packet = vec![0; sent];
        let len = from.endpoint.fill(&mut packet);
        self.in_flight.extend(&packet[..len]);
        let len = self.in_flight.read(&mut packet[..delivered.min(sent)]).unwrap();
        if direct { to.receive_directly(&packet[..len]) } else { to.receive(&packet[..len]).unwrap() }
    }
}

fn encode(headers: impl IntoIterator<Item = Header>) -> Vec<u8> {
    let mut bytes = Vec::new();
    headers.into_iter().for_each(|header| header.write(&mut bytes));
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 64, ..Default::default() })]

    #[test]
    fn both_sides_match_the_model_however_the_bytes_are_cut_and_delayed(
        script in vec((0..2usize, operation()), 1..24),
        network in vec((length(), length(), any::<bool>()), 1..12),
    ) {
        let ([mut a, mut b], mut flows) = ([Side::new(), Side::new()], [Flow::new(), Flow::new()]);
        let mut steps = network.iter().chain([&(999, 999, true)]).copied().cycle();
        let mut step = |flows: &mut [Flow; 2], a: &mut Side, b: &mut Side| {
            flows[0].carry(a, b, steps.next().unwrap());
            flows[1].carry(b, a, steps.next().unwrap());
            steps.next();
        };
        for (side, operation) in &script {
            flows[*side].start(if *side == 0 { &mut a.endpoint } else { &mut b.endpoint }, operation);
            step(&mut flows, &mut a, &mut b);
        }
        let marks = [&mut a, &mut b].map(|side| side.endpoint.confirm(side.endpoint.ticket()));
        while !marks.iter().all(Mark::is_reached) {
            step(&mut flows, &mut a, &mut b);
        }
        for (flow, target) in flows.iter().zip([&b, &a]) {
            prop_assert!(flow.in_flight.is_empty() && target.endpoint.pending() == 0);
            prop_assert!(flow.target.bytes() == target.bytes());
            prop_assert!(flow.messages == target.messages);
            prop_assert!(flow.buffers.iter().all(|(actual, expected)| actual == expected));
        }
    }
}

/// Words that often make a header, with sizes and offsets near every limit.
fn nonsense() -> impl Strategy<Value = Vec<u8>> {
    let end = 2 * HALF as u64;
    let number = || prop_oneof![0..20u64, end - 20..end + 20, (0..20u64).prop_map(|n| !n), any::<u64>()];
    let size = prop_oneof![number(), 0x400..0x409u64, 0x800..0x809u64];
    let frame = (0..10u64, size, vec(number(), 0..4));
    vec(frame, 1..6).prop_map(|frames| {
        let words = frames.into_iter().flat_map(|(kind, size, rest)| [vec![size << 8 | kind], rest].concat());
        words.flat_map(u64::to_le_bytes).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 400, ..Default::default() })]

    #[test]
    fn nonsense_stays_inside_the_segments_and_has_one_meaning(bytes in nonsense(), cut in 1..40usize) {
        let (mut whole, mut in_pieces) = (Side::new(), Side::new());
        let before = whole.bytes().to_vec();
        prop_assert_eq!(whole.receive(&bytes), bytes.chunks(cut).try_for_each(|piece| in_pieces.receive(piece)));
        prop_assert!(whole.bytes() == in_pieces.bytes());
        prop_assert_eq!(&whole.bytes()[..GUARD], &before[..GUARD]);
        prop_assert_eq!(&whole.bytes()[GUARD + 2 * HALF..], &before[GUARD + 2 * HALF..]);
    }
}

#[test]
fn each_kind_of_bad_frame_is_refused_and_touches_nothing() {
    let (end, add) = (2 * HALF, Amo::new(Op::Add, Width::W64, 1));
    let blocks = |at, stride, block, count| Blocks { at, stride, block, count };
    for (header, why) in [
        (Header::Put { at: end - 7, len: 8 }, Malformed::Range),
        (Header::Put { at: 1, len: end }, Malformed::Range),
        (Header::Put { at: usize::MAX, len: 2 }, Malformed::Range),
        (Header::Get { at: end, len: 1 }, Malformed::Range),
        (Header::PutStrided(blocks(0, end, 1, 2)), Malformed::Range),
        (Header::PutStrided(blocks(0, usize::MAX / 2 + 1, 1, 3)), Malformed::Range),
        (Header::PutStrided(blocks(0, 1, 0, usize::MAX)), Malformed::Shape),
        (Header::GetStrided(blocks(0, 0, 2, COPY_LIMIT)), Malformed::Shape),
        (Header::Update { at: 2, amo: add }, Malformed::Alignment),
        (Header::Fetch { at: end, amo: add }, Malformed::Range),
        (Header::Reply { len: 8 }, Malformed::Reply),
        (Header::Reply { len: end }, Malformed::Reply),
    ] {
        let mut side = Side::new();
        assert_eq!(side.receive(&[encode([header]), vec![0xee; end]].concat()), Err(why), "{header:?}");
        assert!(side.bytes() == Side::new().bytes() && side.endpoint.pending() == 0, "{header:?}");
    }
    assert_eq!(Side::new().receive(&[0; 8]), Err(Malformed::Kind));
}

#[test]
fn a_peer_that_reads_no_replies_holds_bounded_memory() {
    let (mut side, get) = (Side::new(), Header::Get { at: 0, len: COPY_LIMIT });
    assert_eq!(side.receive(&encode(vec![get; WINDOW])), Ok(()));
    assert!(side.endpoint.pending() < 256 << 10 && !side.endpoint.is_congested());
    assert_eq!(side.receive(&encode(vec![get; 64])), Err(Malformed::Window));
}

#[test]
fn a_word_is_stored_only_when_all_of_it_has_come() {
    let (mut side, put) = (Side::new(), [encode([Header::Put { at: 0, len: 8 }]), vec![0xee; 8]].concat());
    for byte in put.chunks(1) {
        assert_eq!(side.bytes()[GUARD..][..8], pattern(GUARD, 8));
        side.receive(byte).unwrap();
    }
    assert_eq!(side.bytes()[GUARD..][..8], [0xee; 8]);
}
