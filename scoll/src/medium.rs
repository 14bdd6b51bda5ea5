//! What the algorithms need from the job around them.

use spml::wait::WaitKind;

/// The size of each of the two halves of a stage, the buffer through which a member shows its data to
/// its node.
pub(crate) const STAGE: usize = if usize::BITS == 64 { 128 << 10 } else { 64 << 10 };

/// One PE's view of its job. PEs are numbered in the world, and memory by symmetric offset.
///
/// # Safety
/// Windows must stay mapped, and each offset that a method returns must be usable in this PE's window.
pub unsafe trait Medium {
    /// This PE.
    fn my_pe(&self) -> usize;

    /// The node of `pe`: a number, below the job's size, that the PEs which share memory have in common.
    fn node_of(&self, pe: usize) -> usize;

    /// Whether `pe` usually takes turns with this PE on one core.
    fn shares_core(&self, pe: usize) -> bool;

    /// The window of a PE of this node.
    fn window(&self, pe: usize) -> *mut u8;

    /// The offset of `len` local bytes, if other PEs can address them.
    fn shared_offset(&self, address: *const u8, len: usize) -> Option<usize>;

    /// The offset of a new stage.
    fn new_stage(&self) -> usize;

    /// Makes a peer's stage, which ends at offset `end`, usable here. Symmetric memory is so already.
    fn reach(&self, end: usize);

    /// Gives back a team's scratch and stage, and this PE's use of those of the `others` (PE and scratch).
    fn retire(
        &self,
        scratch: usize,
        stage: Option<usize>,
        others: impl Iterator<Item = (usize, usize)> + Clone,
    );

    /// Waits until `done`.
    fn wait(&self, kind: WaitKind, describe: &dyn Fn() -> String, done: impl FnMut() -> bool);

    /// Sends a message to another node. Messages between two PEs keep their order.
    fn send(&self, pe: usize, tag: u128, parts: &[&[u8]]);

    /// Takes the oldest message from `pe` with `tag`.
    fn try_receive(&self, pe: usize, tag: u128) -> Option<Vec<u8>>;

    /// Starts a put.
    ///
    /// # Safety
    /// Both ranges must be valid until the next [`Medium::quiet`].
    unsafe fn put(&self, pe: usize, at: usize, source: *const u8, len: usize);

    /// Completes the puts.
    fn quiet(&self);

    /// Ends the job.
    fn fail(&self, message: &str) -> !;

    /// Ends the job, because this PE is unwinding out of a collective.
    fn abandon(&self) {
        self.fail("panicked inside a collective");
    }
}
