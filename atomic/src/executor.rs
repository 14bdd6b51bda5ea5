//! Who executes an atomic.
//!
//! A NIC's atomics are in general not atomic against a CPU's, so for one word every caller must reach
//! the same kind of executor. The standard promises atomicity only within one datatype and one domain,
//! which lets the choice depend on those two.

use crate::Width;

/// What the job's NICs can do. All PEs agree on it at start-up by taking the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NicAtomics {
    /// No atomics: TCP, a device without them, or `SHMEM_ATOMICS=cpu`.
    None,
    /// Atomic only against other operations of the same NIC (`IBV_ATOMIC_HCA`).
    Nic,
    /// Atomic against the CPU too (`IBV_ATOMIC_GLOB`).
    Global,
}

/// Who carries an atomic out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executor {
    /// The caller, on mapped memory.
    CallerCpu,
    /// The target, on receiving a request.
    TargetCpu,
    /// The target's NIC.
    TargetNic,
}

/// A set of contexts whose atomics are atomic against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain {
    /// Whether every PE of the domain is on one node.
    pub one_node: bool,
    /// What the job's NICs can do.
    pub nic: NicAtomics,
}

impl Domain {
    /// The executor of an atomic of `width`, on a word that the caller has `mapped` or not.
    pub const fn executor(self, width: Width, mapped: bool) -> Executor {
        // A NIC has no 32-bit atomics, and a 64-bit compare-swap in their place would lose stores to
        // the neighbouring word.
        let nic_can = !self.one_node && matches!(width, Width::W64);
        match self.nic {
            NicAtomics::Nic if nic_can => Executor::TargetNic,
            _ if mapped => Executor::CallerCpu,
            NicAtomics::Global if nic_can => Executor::TargetNic,
            _ => Executor::TargetCpu,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Executor::*;
    use super::*;

    #[test]
    fn each_case_has_its_executor() {
        // Per row: the executors of a mapped and of an unmapped word.
        let cpu = [CallerCpu, TargetCpu];
        for (one_node, nic, width, expected) in [
            (true, NicAtomics::None, Width::W64, cpu),
            (true, NicAtomics::Nic, Width::W64, cpu),
            (true, NicAtomics::Global, Width::W64, cpu),
            (true, NicAtomics::Nic, Width::W32, cpu),
            (false, NicAtomics::None, Width::W64, cpu),
            (false, NicAtomics::None, Width::W32, cpu),
            (false, NicAtomics::Nic, Width::W32, cpu),
            (false, NicAtomics::Global, Width::W32, cpu),
            (false, NicAtomics::Nic, Width::W64, [TargetNic, TargetNic]),
            (false, NicAtomics::Global, Width::W64, [CallerCpu, TargetNic]),
        ] {
            let domain = Domain { one_node, nic };
            assert_eq!(
                [true, false].map(|mapped| domain.executor(width, mapped)),
                expected,
                "{domain:?} {width:?}"
            );
        }
    }
}
