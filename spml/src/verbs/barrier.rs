//! The memory barrier between this CPU and a NIC.

/// Orders this CPU's earlier accesses to memory before a request that it then posts, and a completion
/// that it has seen before its later accesses.
///
/// Rust's fences order memory among CPUs only. On ARM those are the inner shareable domain, and a device
/// is in the outer one. On POWER it takes the full `sync` that a `SeqCst` fence emits. On x86, DMA is
/// ordered as another CPU is.
#[inline]
pub fn device_barrier() {
    #[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
    // SAFETY: a barrier changes no register and no memory.
    unsafe {
        std::arch::asm!("dmb osh", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "aarch64", target_arch = "arm")))]
    {
        use std::sync::atomic::{Ordering, fence};
        // Pairs with the NIC's own accesses.
        let x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
        fence(if x86 { Ordering::AcqRel } else { Ordering::SeqCst });
    }
}
