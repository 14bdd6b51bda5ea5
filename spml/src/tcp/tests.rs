//! PEs in one process, with a test playing a stranger or a peer that misbehaves. Nothing polls here, so the service
//! threads do all the serving.

use super::Tcp;
use super::greeting::{ANSWER, CALL, greeting};
use super::switchboard::{Directory, MAX_STRANGERS};
use crate::net::{Lane, Mode, Transport};
use crate::wait;
use atomic::{Amo, Executor, Op, Width};
use memheap::Segments;
use socket2::{SockAddr, SockRef};
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{ptr, thread};

const KEY: [u8; 16] = *b"the job's secret";
const WORDS: usize = 1 << 17;
const PATIENCE: Duration = Duration::from_secs(60);

/// Every report of a lost peer. A test that looks here has PE numbers of its own.
static LOST: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());

fn listen(host: &str) -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn eventually(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    wait::until(|| done() || (start.elapsed() > PATIENCE && panic!("it never happened")));
}

fn reason_for_losing(pe: usize) -> Option<String> {
    LOST.lock().unwrap().iter().find(|report| report.0 == pe).map(|report| report.1.clone())
}

struct Pe {
    tcp: &'static Tcp,
    memory: &'static [AtomicU64],
    lane: Box<dyn Lane>,
}

impl Pe {
    /// `addresses` lists where to try each PE.
    fn start(me: usize, listener: TcpListener, addresses: Vec<(usize, SocketAddr)>) -> Pe {
        let memory = &*Vec::from_iter((0..WORDS).map(|_| AtomicU64::new(0))).leak();
        let segments = Box::leak(Box::<Segments>::default());
        segments.push(0, 8 * WORDS, memory.as_ptr().cast_mut().cast());
        let addresses =
            move |pe| addresses.iter().filter(|a| a.0 == pe).map(|a| SockAddr::from(a.1)).collect();
        let directory = Directory {
            me,
            n_pes: 100_000,
            key: KEY,
            listener: listener.into(),
            addresses: Box::new(addresses),
            link_timeout: Duration::from_secs(2),
            lost: |pe, why| LOST.lock().unwrap().push((pe, why.into())),
        };
        let tcp = Tcp::start(directory, segments).unwrap();
        Pe { tcp, memory, lane: tcp.lane(false) }
    }

    fn pair(host: &str) -> ([Pe; 2], SocketAddr) {
        let [(first, a), (second, b)] = [listen(host), listen(host)];
        ([Pe::start(0, first, vec![(1, b)]), Pe::start(1, second, vec![(0, a)])], a)
    }

    fn put(&self, pe: usize, word: usize, value: u64) {
        // SAFETY: the put is blocking.
        unsafe { self.lane.put(pe, 8 * word, (&raw const value).cast(), 8, Mode::Blocking) };
    }

    fn fetch_add(&self, pe: usize, value: u64) -> u64 {
        self.lane.fetch(pe, 0, Amo::new(Op::Add, Width::W64, value), Executor::TargetCpu)
    }
}

fn put_frame(at: u64, value: u64) -> Vec<u8> {
    [(8 << 8 | 1u64).to_le_bytes(), at.to_le_bytes(), value.to_ne_bytes()].concat()
}

/// Reads until the other side hangs up, and returns what it said.
fn hear_out(mut stream: TcpStream) -> Vec<u8> {
    let mut heard = Vec::new();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    if let Err(error) = stream.read_to_end(&mut heard) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    heard
}

/// Plays PE `me`: takes a call from PE 0, and answers it.
fn answer(listener: &TcpListener, me: usize) -> TcpStream {
    let (mut stream, mut call) = (listener.accept().unwrap().0, [0; 32]);
    stream.read_exact(&mut call).unwrap();
    assert_eq!(call[..], greeting(CALL, &KEY, 0, me));
    stream.write_all(&greeting(ANSWER, &KEY, me, 0)).unwrap();
    stream
}

#[test]
fn both_sides_may_call_at_once() {
    for host in ["127.0.0.1", "::1"].repeat(5) {
        let ((pes, _), start) = (Pe::pair(host), Barrier::new(2));
        thread::scope(|scope| {
            for (me, pe) in pes.iter().enumerate() {
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    assert_eq!([pe.fetch_add(1 - me, 5), pe.fetch_add(1 - me, 5)], [0, 5]);
                });
            }
        });
    }
}

#[test]
fn a_pe_reaches_itself_with_no_address() {
    let pe = Pe::start(3, listen("127.0.0.1").0, Vec::new());
    let message = vec![7; 1 << 20];
    pe.put(3, 0, 40);
    pe.tcp.send(3, 9, &[&message, b"end"]);
    assert_eq!(pe.fetch_add(3, 2), 40);
    assert_eq!(pe.tcp.try_receive(3, 8), None);
    assert_eq!(pe.tcp.try_receive(3, 9), Some([&message[..], b"end"].concat()));
    assert!(pe.tcp.is_idle());
}

#[test]
fn operations_leave_though_the_sender_never_calls_again() {
    let ([a, b], _) = Pe::pair("127.0.0.1");
    for (round, (batching, count)) in
        (1..).zip([(false, 1), (false, 1000), (true, 1), (true, 1000)].repeat(20))
    {
        a.lane.set_batching(batching);
        (0..count).for_each(|word| a.put(1, word, round));
        eventually(|| b.memory[count - 1].load(Acquire) == round);
    }
    a.tcp.send_control(1, b"hello");
    eventually(|| a.tcp.is_idle());
    assert_eq!([b.tcp.take_control(), b.tcp.take_control()], [Some((0, b"hello".to_vec())), None]);
}

#[test]
fn addresses_that_lead_elsewhere_are_passed_over() {
    let ([_, other_pe], other) = Pe::pair("127.0.0.1");
    let [(_silent, silent), (listener, right)] = [listen("127.0.0.1"), listen("127.0.0.1")];
    let (own, refusing) = (listen("127.0.0.1").0, SocketAddr::from(([127, 0, 0, 2], right.port())));
    let target = Pe::start(7, listener, Vec::new());
    let caller = Pe::start(6, own, [refusing, other, silent, right].map(|address| (7, address)).into());
    assert_eq!(caller.fetch_add(7, 3), 0);
    assert_eq!([&target, &other_pe].map(|pe| pe.memory[0].load(Relaxed)), [3, 0]);
}

#[test]
fn strangers_are_dropped_unanswered_and_touch_nothing() {
    let ([a, b], address) = Pe::pair("127.0.0.1");
    for hello in [
        greeting(CALL, b"another job's ke", 1, 0),
        greeting(CALL, &KEY, 1, 2),
        greeting(CALL, &KEY, 0, 0),
        greeting(CALL, &KEY, 100_000, 0),
        greeting(ANSWER, &KEY, 1, 0),
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(),
    ] {
        let mut stranger = TcpStream::connect(address).unwrap();
        stranger.write_all(&[hello, put_frame(0, 666)].concat()).unwrap();
        assert_eq!(hear_out(stranger), []);
    }
    assert_eq!(b.fetch_add(0, 1), 0);
    assert_eq!(a.memory[0].load(Relaxed), 1);
}

#[test]
fn silent_strangers_hold_few_descriptors_and_keep_no_peer_out() {
    let ([_, b], address) = Pe::pair("127.0.0.1");
    let crowd = Vec::from_iter((0..MAX_STRANGERS + 30).map(|_| TcpStream::connect(address).unwrap()));
    assert_eq!(b.fetch_add(0, 1), 0);
    // The peer was accepted after all of them, so by now the surplus has gone.
    let is_held = |stranger: &&TcpStream| {
        stranger.set_nonblocking(true).unwrap();
        stranger.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    assert!(crowd.iter().filter(is_held).count() <= MAX_STRANGERS);
    eventually(|| crowd.iter().filter(is_held).count() == 0);
}

#[test]
fn a_bad_request_costs_its_sender_the_connection_and_no_more() {
    let (listener, address) = listen("127.0.0.1");
    let target = Pe::start(20, listener, Vec::new());
    for bad in [put_frame(8 * WORDS as u64 - 4, 666), vec![0xff; 8]] {
        let mut peer = TcpStream::connect(address).unwrap();
        peer.write_all(&[greeting(CALL, &KEY, 21, 20), bad, put_frame(0, 666)].concat()).unwrap();
        assert!(greeting(ANSWER, &KEY, 20, 21).starts_with(&hear_out(peer)));
    }
    assert!(target.memory.iter().all(|word| word.load(Relaxed) == 0));
    assert_eq!(Pe::start(21, listen("127.0.0.1").0, vec![(20, address)]).fetch_add(20, 1), 0);
    assert_eq!(reason_for_losing(21), None);
}

#[test]
fn a_peer_that_is_gone_is_reported() {
    let (listener, address) = listen("127.0.0.1");
    let refusing = SocketAddr::from(([127, 0, 0, 2], address.port()));
    let pe = Pe::start(0, listen("127.0.0.1").0, vec![(30, refusing), (31, address)]);
    pe.put(30, 0, 1);
    pe.put(31, 0, 1);
    answer(&listener, 31).read_exact(&mut [0; 24]).unwrap();
    eventually(|| reason_for_losing(30).is_some() && reason_for_losing(31).is_some());
    assert!(reason_for_losing(30).unwrap().contains(&format!("{refusing}: Connection refused")));
    assert_eq!(reason_for_losing(31).unwrap(), "it closed the connection");
}

#[test]
fn a_peer_that_does_not_read_slows_its_sender_alone_and_is_waited_for() {
    const PUTS: u64 = 1 << 20;
    let [(stopped, first), (listener, second)] = [listen("127.0.0.1"), listen("127.0.0.1")];
    SockRef::from(&stopped).set_recv_buffer_size(1 << 16).unwrap();
    let _running = Pe::start(41, listener, Vec::new());
    let pe = Pe::start(0, listen("127.0.0.1").0, vec![(40, first), (41, second)]);
    thread::scope(|scope| {
        let flood = scope.spawn(|| (0..PUTS).for_each(|value| pe.put(40, 0, value)));
        let mut stream = answer(&stopped, 40);
        // Longer than the link's time limit.
        thread::sleep(Duration::from_secs(4));
        assert_eq!(pe.fetch_add(41, 1), 0);
        assert!(!flood.is_finished() && pe.tcp.lock().engine.endpoint(40).pending() < 256 << 10);
        let mut frames = vec![0; 24 << 20];
        stream.read_exact(&mut frames).unwrap();
        assert!(frames.chunks(24).zip(0u64..).all(|(frame, value)| frame[16..] == value.to_ne_bytes()));
        assert_eq!(reason_for_losing(40), None);
    });
}

#[test]
fn a_full_window_of_fetches_from_many_lanes_is_never_exceeded() {
    const EACH: usize = 120;
    let (listener, address) = listen("127.0.0.1");
    let pe = Pe::start(50, listen("127.0.0.1").0, vec![(51, address)]);
    let (lanes, mut old) = (Vec::from_iter((0..100).map(|_| pe.tcp.lane(true))), vec![0u64; 100 * EACH]);
    thread::scope(|scope| {
        // The target starts late, so that the requests pile up.
        scope.spawn(|| {
            eventually(|| pe.tcp.is_congested());
            Pe::start(51, listener, Vec::new())
        });
        for (slot, lane) in old.iter_mut().zip(lanes.iter().cycle()) {
            let add = Amo::new(Op::Add, Width::W64, 1);
            // SAFETY: the lanes are quiet before `old` is read.
            unsafe { lane.update(51, 0, add, Executor::TargetCpu, ptr::from_mut(slot).cast()) };
        }
    });
    lanes.iter().for_each(|lane| lane.quiet());
    old.sort_unstable();
    assert!(old.into_iter().eq(0..100 * EACH as u64));
}
