//! 64-bit atomics on 32-bit x86, where each update is a load and then a compare-swap.

use crate::{Amo, Op, Width};
use std::arch::asm;

impl Amo {
    /// Without this, the load and the compare-swap would each fetch the line from another core.
    #[inline(always)]
    pub(crate) fn claim_line(self, word: *mut u8) {
        if self.width == Width::W64 && !matches!(self.op, Op::Fetch | Op::Set | Op::CompareSwap) {
            crate::prefetch(word);
        }
    }

    /// Executes a 64-bit add that changes only the low half, as most do, with the cheaper 32-bit compare-swap.
    /// Returns false, having changed nothing, for any other operation.
    #[inline(always)]
    pub(crate) unsafe fn add_without_carry(self, word: *mut u8) -> bool {
        let (Op::Add, Width::W64, Ok(term)) = (self.op, self.width, u32::try_from(self.operand)) else {
            return false;
        };
        self.claim_line(word);
        // SAFETY: the caller of `update` vouches for the bytes. Rust's atomics may not mix sizes, but the CPU's may.
        unsafe {
            asm!(
                "mov eax, [{word}]",
                "2:",
                "mov ecx, eax",
                "add ecx, {term}",
                "jc {carry}",
                "lock cmpxchg [{word}], ecx",
                "jnz 2b",
                word = in(reg) word, term = in(reg) term, out("eax") _, out("ecx") _,
                carry = label { return false },
                options(nostack),
            );
        }
        true
    }

    /// `AtomicU64` needs 8-byte alignment, but a locked instruction is atomic at any address.
    #[cold]
    pub(crate) unsafe fn execute_unaligned(self, word: *mut u8) -> u64 {
        let mut guess = 0;
        loop {
            let new = self.apply(guess);
            let (mut low, mut high) = (guess as u32, (guess >> 32) as u32);
            // SAFETY: the caller of `execute` vouches for the eight bytes.
            unsafe {
                asm!(
                    "lock cmpxchg8b qword ptr [edi]",
                    in("edi") word, inout("eax") low, inout("edx") high,
                    in("ebx") new as u32, in("ecx") (new >> 32) as u32,
                    options(nostack),
                );
            }
            let old = u64::from(high) << 32 | u64::from(low);
            if old == guess {
                return if self.op == Op::Set { 0 } else { old };
            }
            guess = old;
        }
    }
}
