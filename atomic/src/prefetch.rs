//! Asking for a cache line ahead of its update.

/// Asks the CPU to fetch the cache line at `address`, which need not be valid, for writing.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // Some 32-bit CPUs lack the instruction, but none with SSE4.2 does.
    #[cfg(target_arch = "x86")]
    if !is_x86_feature_detected!("sse4.2") {
        return;
    }
    macro_rules! hint {
        ($($architecture:literal => $instruction:literal,)*) => {$(
            #[cfg(target_arch = $architecture)]
            // SAFETY: a prefetch changes no memory, and never faults.
            unsafe {
                std::arch::asm!($instruction, in(reg) address.addr(), options(nostack, preserves_flags, readonly))
            };
        )*};
    }
    hint! {
        "x86_64" => "prefetchw [{}]",
        "x86" => "prefetchw [{}]",
        "aarch64" => "prfm pstl1keep, [{}]",
        "arm" => "pld [{}]",
        "powerpc64" => "dcbtst 0, {}",
    }
}
