//! Each operation for each width.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// What an atomic operation does to its word. An increment is an `Add` of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    /// Leaves the word as it is.
    Fetch,
    /// Stores the operand. It alone does not yield the old value.
    Set,
    /// Stores the operand.
    Swap,
    /// Stores the operand if the word equals [`Amo::compare`].
    CompareSwap,
    /// Adds the operand, wrapping.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
}

impl Op {
    /// Every operation, indexed by its discriminant.
    pub const ALL: [Op; 8] =
        [Op::Fetch, Op::Set, Op::Swap, Op::CompareSwap, Op::Add, Op::And, Op::Or, Op::Xor];
}

/// The size of the word. The discriminant is that size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Width {
    /// Four bytes.
    W32 = 4,
    /// Eight bytes.
    W64 = 8,
}

impl Width {
    /// The width of `T`, which must have 4 or 8 bytes.
    pub const fn of<T>() -> Width {
        const { assert!(size_of::<T>() == 4 || size_of::<T>() == 8) };
        if size_of::<T>() == 4 { Width::W32 } else { Width::W64 }
    }

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> usize {
        self as usize
    }

    /// The alignment that a CPU needs. It is the size, except that i686 aligns 64-bit members to 4 bytes.
    #[inline]
    pub const fn align(self) -> usize {
        if cfg!(target_arch = "x86") { 4 } else { self.bytes() }
    }

    /// Writes a result to `to`, as a word of this width.
    ///
    /// # Safety
    /// `to` must be valid for writing [`Width::bytes`] bytes. It need not be aligned.
    #[inline]
    pub unsafe fn write(self, to: *mut u8, value: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Width::W32 => to.cast::<u32>().write_unaligned(value as u32),
                Width::W64 => to.cast::<u64>().write_unaligned(value),
            }
        }
    }
}

/// One atomic memory operation. A 32-bit one uses the low halves of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amo {
    /// What to do.
    pub op: Op,
    /// The size of the word.
    pub width: Width,
    /// The value to store or combine.
    pub operand: u64,
    /// The value that [`Op::CompareSwap`] expects.
    pub compare: u64,
}

/// The stores release and the loads acquire, so that a waiter's acquiring load pairs with the update
/// that it sees, and a fetch pairs with the update whose value it returns.
macro_rules! execute {
    ($amo:ident, $word:expr, $int:ty) => {{
        let (word, operand) = ($word, $amo.operand as $int);
        u64::from(match $amo.op {
            Op::Fetch => word.load(Acquire),
            Op::Set => {
                word.store(operand, Release);
                0
            }
            Op::Swap => word.swap(operand, AcqRel),
            Op::CompareSwap => {
                let (Ok(old) | Err(old)) =
                    word.compare_exchange($amo.compare as $int, operand, AcqRel, Acquire);
                old
            }
            Op::Add => word.fetch_add(operand, AcqRel),
            Op::And => word.fetch_and(operand, AcqRel),
            Op::Or => word.fetch_or(operand, AcqRel),
            Op::Xor => word.fetch_xor(operand, AcqRel),
        })
    }};
}

impl Amo {
    /// An operation that compares nothing.
    #[inline]
    pub const fn new(op: Op, width: Width, operand: u64) -> Amo {
        Amo { op, width, operand, compare: 0 }
    }

    /// A copy, to pass to a cold function. Passing the original would keep that in memory on the hot path too.
    #[inline(always)]
    pub fn spilled(self) -> Amo {
        std::hint::black_box(Amo { ..self })
    }

    /// The value that a word holding `old` has afterwards.
    pub fn apply(self, old: u64) -> u64 {
        let mask = u64::MAX >> (64 - 8 * self.width.bytes());
        mask & match self.op {
            Op::Set | Op::Swap => self.operand,
            Op::CompareSwap if (old ^ self.compare) & mask == 0 => self.operand,
            Op::Fetch | Op::CompareSwap => old,
            Op::Add => old.wrapping_add(self.operand),
            Op::And => old & self.operand,
            Op::Or => old | self.operand,
            Op::Xor => old ^ self.operand,
        }
    }

    /// Executes the operation on this CPU, and returns the old value (zero for [`Op::Set`]).
    ///
    /// # Safety
    /// `word` must be valid for reads and writes of the operation's width, and have [`Width::align`].
    #[inline(always)]
    pub unsafe fn execute(self, word: *mut u8) -> u64 {
        #[cfg(target_arch = "x86")]
        self.claim_line(word);
        // SAFETY: the caller's promise.
        unsafe {
            match self.width {
                Width::W32 => execute!(self, AtomicU32::from_ptr(word.cast()), u32),
                #[cfg(target_arch = "x86")]
                Width::W64 if !word.cast::<AtomicU64>().is_aligned() => {
                    self.spilled().execute_unaligned(word)
                }
                Width::W64 => execute!(self, AtomicU64::from_ptr(word.cast()), u64),
            }
        }
    }

    /// As [`Amo::execute`], for a caller that has no use for the old value.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn update(self, word: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(target_arch = "x86")]
            if self.add_without_carry(word) {
                return;
            }
            self.execute(word);
        }
    }

    /// [`Amo::execute`], with the same orderings, on a 32-bit word of a loom model.
    #[cfg(loom)]
    pub fn execute_in_model(self, word: &loom::sync::atomic::AtomicU32) -> u64 {
        execute!(self, word, u32)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn the_cpu_agrees_with_the_formula_and_spares_the_neighbour(
            op in 0..Op::ALL.len(), wide: bool, old: u64, operand: u64, matches: bool, slot in 0..2usize,
        ) {
            let (op, width) = (Op::ALL[op], if wide { Width::W64 } else { Width::W32 });
            let old = if wide { old } else { old >> 32 };
            let amo = Amo { op, width, operand, compare: old ^ u64::from(!matches) };
            let [actual, expected] = [(); 2].map(|()| [!0, !0].map(AtomicU64::new));
            let word = |pair: &[AtomicU64; 2]| pair.as_ptr().cast::<u8>().cast_mut().wrapping_add(slot * width.align());
            // SAFETY: the word is aligned and inside its pair.
            let fetched = unsafe {
                width.write(word(&expected), amo.apply(old));
                width.write(word(&actual), old);
                amo.execute(word(&actual))
            };
            prop_assert_eq!(actual.map(AtomicU64::into_inner), expected.map(AtomicU64::into_inner));
            prop_assert_eq!(fetched, if op == Op::Set { 0 } else { old });
        }

        #[test]
        fn an_update_agrees_with_the_formula(
            op in 0..Op::ALL.len(), old: u64, operand in prop_oneof![0..2u64, 0..1u64 << 32, any::<u64>()],
        ) {
            let (amo, word) = (Amo::new(Op::ALL[op], Width::W64, operand), AtomicU64::new(old));
            // SAFETY: it is an aligned word.
            unsafe { amo.update(word.as_ptr().cast()) };
            prop_assert_eq!(word.into_inner(), amo.apply(old));
        }
    }

    /// About one add in three carries into the high half.
    #[test]
    fn racing_adds_are_seen_whole_and_none_is_lost() {
        const TERM: u64 = 0x5555_5555;
        const ADDS: u64 = 100_000;
        let word = AtomicU64::new(0);
        let add = || {
            for _ in 0..ADDS {
                // SAFETY: it is an aligned word.
                unsafe { Amo::new(Op::Add, Width::W64, TERM).update(word.as_ptr().cast()) };
                assert_eq!(word.load(Acquire) % TERM, 0);
            }
        };
        std::thread::scope(|threads| _ = [(); 3].map(|()| threads.spawn(add)));
        assert_eq!(word.into_inner(), 3 * ADDS * TERM);
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    /// A put with a signal is a copy and then an atomic, and a wait is a fetch.
    #[test]
    fn a_signal_publishes_the_put_before_it() {
        for op in [Op::Set, Op::Add] {
            loom::model(move || {
                let shared = Arc::new((UnsafeCell::new(0), loom::sync::atomic::AtomicU32::new(0)));
                let theirs = shared.clone();
                loom::thread::spawn(move || {
                    // SAFETY: loom fails the test if this races.
                    theirs.0.with_mut(|data| unsafe { *data = 7 });
                    Amo::new(op, Width::W32, 1).execute_in_model(&theirs.1);
                });
                while Amo::new(Op::Fetch, Width::W32, 0).execute_in_model(&shared.1) == 0 {
                    loom::thread::yield_now();
                }
                // SAFETY: as above.
                assert_eq!(shared.0.with(|data| unsafe { *data }), 7);
            });
        }
    }
}
