//! The shape of a strided transfer.

/// `count` blocks of `block` bytes. A stride is the distance in bytes from one block's start to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// The stride in the destination.
    pub dest: usize,
    /// The stride in the source.
    pub source: usize,
    /// The size of a block.
    pub block: usize,
    /// The number of blocks.
    pub count: usize,
}

impl Strides {
    /// The bytes from the first block's start to the last one's end, at `stride`. `None` on overflow.
    #[inline]
    pub fn span(&self, stride: usize) -> Option<usize> {
        if self.count == 0 || self.block == 0 {
            return Some(0);
        }
        (self.count - 1).checked_mul(stride)?.checked_add(self.block)
    }
}
