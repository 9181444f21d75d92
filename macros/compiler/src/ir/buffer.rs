//! Buffers in shared memory, and the tensor maps by which TMA fills and drains them.

use std::ops::Range;

use super::Value;
use crate::layout::Swizzle;

/// The full and the empty mbarrier of one slot of a TMA ring.
const SLOT_MBARRIER_BYTES: u32 = 16;
/// The two mailboxes of a `tk::Pair`, and their mbarriers.
pub(crate) const MAILBOX_BYTES: u32 = 48;

/// A position in [`Kernel::buffers`](super::Kernel::buffers).
pub(crate) type BufferId = usize;

/// Room in shared memory for some tiles of one type, each in a slot.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    /// The value that it holds, for its type and name.
    pub(crate) holds: Value,
    pub(crate) slots: u32,
    pub(crate) swizzle: Swizzle,
    pub(crate) kind: BufferKind,
    /// Whether its elements must be rounded to tf32 on their way in. `wgmma` would truncate them.
    pub(crate) is_tf32: bool,
    /// Where it starts, once shared memory is allocated. One that nothing uses gets no room.
    pub(crate) offset: Option<u32>,
    /// Where a TMA ring's mbarriers start, likewise.
    pub(crate) mbarriers: Option<u32>,
}

/// What orders a buffer's reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BufferKind {
    /// The barrier pass.
    Plain,
    /// The waits and barriers of the loop that was pipelined through it.
    CpAsyncRing,
    /// Its mbarriers: it is the channel from the producer to the consumers.
    TmaRing,
    /// Each warp, for its own slots, from which TMA stores.
    TmaStaging,
}

impl Buffer {
    pub(crate) fn new(holds: Value, swizzle: Swizzle) -> Self {
        let kind = BufferKind::Plain;
        Self { holds, slots: 1, swizzle, kind, is_tf32: false, offset: None, mbarriers: None }
    }

    /// Whether it is in use throughout the kernel, from one program into the next.
    pub(crate) fn is_resident(&self) -> bool {
        match self.kind {
            BufferKind::Plain | BufferKind::CpAsyncRing => false,
            BufferKind::TmaRing | BufferKind::TmaStaging => true,
        }
    }

    /// The bytes of all its slots.
    pub(crate) fn size(&self) -> u32 {
        self.slots * self.swizzle.bytes()
    }

    /// The bytes of its mbarriers, if it is a TMA ring.
    pub(crate) fn mbarrier_bytes(&self) -> u32 {
        self.slots * SLOT_MBARRIER_BYTES
    }

    /// Where it lies, from [`Stage::Allocated`](super::Stage::Allocated) on.
    pub(crate) fn bytes(&self) -> Range<u32> {
        let start = self.offset.expect("every buffer in use is allocated");
        start..start + self.size()
    }
}

/// How TMA sees a tensor argument: tiled, not interleaved, and zero past its edges.
///
/// A map can be made if the first of `axes` has stride 1, the address and the other strides are
/// multiples of 16 bytes, those strides are in `1..2⁴⁰` bytes, and every length is in `1..=2³⁰`.
/// The stride of an axis of length 1 counts as whatever is needed. A `None` argument needs no map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The argument's position.
    pub argument: usize,
    /// All its axes, 2 to 5 of them, the contiguous one first.
    pub axes: Vec<usize>,
    /// The length of one copy on each of `axes`.
    pub sides: Vec<u32>,
    /// The span of the swizzle: 32, 64 or 128, or 16 for none.
    pub swizzle_bytes: u32,
    /// Whether `f32` elements are rounded to tf32 on the way.
    pub rounds_to_tf32: bool,
    /// A map for stores also needs the contiguous axis to be a whole number of 16 bytes long, but
    /// the lowering runs without it. One for loads is needed.
    pub is_for_stores: bool,
}
