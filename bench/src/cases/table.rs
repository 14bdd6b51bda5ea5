//! Every case, with its name and its plain loop.

use super::{atomics, collectives, plain, setup, strided, threads, transfer, waits};
use crate::{Bench, Timing};
use shmem::Complex;
use shmem::op::{And, LongDouble, Max, Min, Or, Prod, Sum, Xor};

/// Times one case at a size in bytes. Collective.
pub type Run = fn(&Bench, usize) -> shmem::Result<Timing>;

/// What a call achieves.
#[derive(Clone, Copy, Debug)]
pub enum Rate {
    /// It moves its size this many times.
    Bytes(usize),
    /// It is this many operations.
    Operations(usize),
    /// It is one operation on every PE.
    EveryPe,
}

/// Something to time.
pub struct Case {
    /// Its name on the command line.
    pub name: &'static str,
    /// What one call is.
    pub about: &'static str,
    /// Its sizes are multiples of this many bytes. `None` if it has no size.
    pub unit: Option<usize>,
    /// What one call achieves.
    pub rate: Rate,
    /// Times it.
    pub run: Run,
    /// Times the same work on private memory, where that has a meaning.
    pub plain: Option<Run>,
}

/// Cases of one kind.
pub struct Family {
    /// Its name on the command line.
    pub name: &'static str,
    /// Whether it runs when no case is named.
    pub by_default: bool,
    /// Its cases.
    pub cases: &'static [Case],
}

const fn fixed(name: &'static str, about: &'static str, run: Run) -> Case {
    Case { name, about, unit: None, rate: Rate::Operations(1), run, plain: None }
}

const fn sized(name: &'static str, about: &'static str, run: Run) -> Case {
    Case { name, about, unit: Some(8), rate: Rate::Bytes(1), run, plain: None }
}

impl Case {
    const fn beside(self, plain: Run) -> Case {
        Case { plain: Some(plain), ..self }
    }

    const fn rate(self, rate: Rate) -> Case {
        Case { rate, ..self }
    }

    const fn unit(self, bytes: usize) -> Case {
        Case { unit: Some(bytes), ..self }
    }
}

const fn family(name: &'static str, cases: &'static [Case]) -> Family {
    Family { name, by_default: true, cases }
}

macro_rules! operators {
    ($($op:ident $op_name:literal: $($name:ident $(= $type:ty)?),+;)+) => {&[$($({
        type T = operators!(@type $name $($type)?);
        sized(concat!($op_name, "_", stringify!($name)), "a reduction", collectives::reduce::<$op, T>)
            .unit(size_of::<T>())
            .beside(plain::reduce::<$op, T>)
    },)+)+]};
    (@type $name:ident) => { $name };
    (@type $name:ident $type:ty) => { $type };
}

/// All the cases.
#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    family("latency", &[
        fixed("call", "a call that does no work", transfer::empty_call).beside(plain::load),
        fixed("p", "a put of one word, and a quiet", transfer::p_quiet).beside(plain::store::<true>),
        fixed("g", "a get of one word", transfer::g).beside(plain::load),
        sized("put", "a put, and a quiet", transfer::put).beside(plain::copy::<true>),
        sized("put_shifted", "put, to a word past the source's place in a page", transfer::put_shifted::<1>),
        sized("get", "a get", transfer::get).beside(plain::copy::<false>),
    ]),
    family("bandwidth", &[
        sized("put_stream", "one of many non-blocking puts", transfer::put_stream::<false>)
            .beside(plain::copy::<false>),
        sized("get_stream", "one of many non-blocking gets", transfer::get_stream::<false>)
            .beside(plain::copy::<false>),
        sized("put_both", "put_stream in both directions", transfer::put_stream::<true>).rate(Rate::Bytes(2)),
        sized("get_both", "get_stream in both directions", transfer::get_stream::<true>).rate(Rate::Bytes(2)),
        sized("overlap", "a non-blocking put, as long a computation, and a quiet", transfer::overlap),
    ]),
    family("rate", &[
        fixed("p_rate", "one of many one-word puts", transfer::p_rate).beside(plain::store::<false>),
        fixed("p_rate_all", "p_rate from every PE to the next", transfer::p_rate_all).rate(Rate::EveryPe),
        fixed("add_rate", "one of many atomic adds", atomics::add_rate::<false>).beside(plain::atomic),
        fixed("gups", "an atomic add from every PE to a random word of 16 MiB per PE", atomics::random_update)
            .rate(Rate::EveryPe).beside(plain::random_update),
    ]),
    family("strided", &[
        sized("iput", "a put to every other word, and a quiet", strided::put::<u64, 1>)
            .beside(plain::scatter::<u64, 1>),
        sized("iget", "a get from every other word", strided::get::<u64, 1>).beside(plain::gather::<u64, 1>),
        sized("iput8", "iput with bytes", strided::put::<u8, 1>).unit(1).beside(plain::scatter::<u8, 1>),
        sized("ibput", "iput with blocks of three words", strided::put::<u64, 3>)
            .unit(24).beside(plain::scatter::<u64, 3>),
        sized("ibget", "iget with blocks of three words", strided::get::<u64, 3>)
            .unit(24).beside(plain::gather::<u64, 3>),
    ]),
    family("atomics", &[
        fixed("fetch_add", "a 64-bit fetch-add", atomics::fetch_add).beside(plain::atomic),
        fixed("fetch_add32", "a 32-bit fetch-add", atomics::fetch_add_32).beside(plain::atomic),
        fixed("swap", "a 64-bit swap", atomics::swap).beside(plain::atomic),
        fixed("compare_swap", "a 64-bit compare-swap", atomics::compare_swap).beside(plain::atomic),
        fixed("fetch_xor", "a 64-bit fetch-xor", atomics::fetch_xor).beside(plain::atomic),
        fixed("fetch_add_nbi", "64 non-blocking fetch-adds, and a quiet", atomics::fetch_add_window)
            .rate(Rate::Operations(atomics::WINDOW)).beside(plain::atomic_window),
        fixed("add_contended", "an add from every PE to one word", atomics::add_rate::<true>).rate(Rate::EveryPe),
    ]),
    family("locks", &[
        fixed("lock_alone", "taking and releasing a free lock", atomics::lock_alone).beside(plain::mutex),
        fixed("lock", "an increment by every PE under one lock", atomics::lock).rate(Rate::EveryPe),
    ]),
    family("signals", &[
        fixed("ping_pong", "a round trip of a put and a wait", waits::ping_pong).beside(plain::round_trip),
        fixed("signal_add", "a round trip of a signal and a wait", waits::signal_add).beside(plain::round_trip),
        sized("put_signal", "a round trip of data with a signal", waits::put_signal)
            .rate(Rate::Bytes(2)).beside(plain::round_trip),
    ]),
    family("collectives", &[
        fixed("barrier", "a barrier of all PEs", collectives::barrier),
        fixed("sync", "a barrier that completes no puts", collectives::sync),
        sized("broadcast", "a broadcast, and a barrier", collectives::broadcast).beside(plain::broadcast),
        sized("collect", "a collect of unequal parts", collectives::collect).beside(plain::concatenate),
        sized("fcollect", "a collect of equal parts", collectives::fcollect).beside(plain::concatenate),
        sized("alltoall", "an all-to-all", collectives::alltoall).beside(plain::exchange::<1>),
        sized("alltoalls", "an all-to-all to every other word", collectives::alltoalls).beside(plain::exchange::<2>),
        sized("sum", "a sum of doubles", collectives::sum).beside(plain::reduce::<Sum, f64>),
        sized("inscan", "an inclusive scan of doubles", collectives::inscan).beside(plain::scan::<true>),
        sized("exscan", "an exclusive scan of doubles", collectives::exscan).beside(plain::scan::<false>),
    ]),
    family("threads", &[
        fixed("threads_default", "an atomic increment from each of two threads, on the default context",
            threads::on_default).rate(Rate::Operations(2)).beside(plain::threads),
        fixed("threads_shared", "the same on one shared context", threads::on_shared)
            .rate(Rate::Operations(2)).beside(plain::threads),
        fixed("threads_private", "the same on a private context each", threads::on_private)
            .rate(Rate::Operations(2)).beside(plain::threads),
        fixed("context", "creating a context for one put", threads::create).beside(plain::context),
    ]),
    family("setup", &[
        sized("alloc", "allocating and freeing a zeroed array", setup::alloc).unit(1).beside(plain::alloc),
        fixed("split_strided", "making and dropping a team", setup::split_strided).beside(plain::split::<1>),
        fixed("split_2d", "making and dropping a row and a column", setup::split_2d).beside(plain::split::<2>),
        fixed("start_up", "starting and ending an empty job the size of PE 0's node", setup::start_up),
    ]),
    Family { name: "waits", by_default: false, cases: &[
        sized("test_all", "a test of an array whose words all match", waits::test_all).beside(plain::all),
        sized("test_any", "a test of an array in which one word matches", waits::test_any).beside(plain::any),
        sized("test_some", "a test of an array in which one word in 64 matches", waits::test_some)
            .beside(plain::some),
        sized("wait_all", "test_all as a wait", waits::wait_all).beside(plain::all),
        sized("wait_any", "test_any as a wait", waits::wait_any).beside(plain::any),
        sized("wait_some", "test_some as a wait", waits::wait_some).beside(plain::some),
    ]},
    Family { name: "reductions", by_default: false, cases: operators! {
        And "and": u8, u16, u32, u64;
        Or "or": u8, u16, u32, u64;
        Xor "xor": u8, u16, u32, u64;
        Min "min": i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, long_double = LongDouble;
        Max "max": i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, long_double = LongDouble;
        Sum "sum": i8, i16, i32, i64, f32, f64, long_double = LongDouble, c32 = Complex<f32>, c64 = Complex<f64>;
        Prod "prod": i8, i16, i32, i64, f32, f64, long_double = LongDouble, c32 = Complex<f32>, c64 = Complex<f64>;
    }},
];
