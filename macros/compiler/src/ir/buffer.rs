//! Buffers in shared memory, and the tensor maps by which TMA fills and drains them.

use std::ops::Range;

use super::{Element, Value};
use crate::layout::Swizzle;

/// The full and the empty mbarrier of one slot of a channel.
const SLOT_MBARRIER_BYTES: u32 = 16;
/// The two mailboxes of a `tk::Pair`, and their mbarriers.
pub(crate) const MAILBOX_BYTES: u32 = 48;
/// The two slots of a `tk::Programs`, and their mbarriers.
pub(crate) const QUEUE_BYTES: u32 = 64;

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
    /// Where it lies in the slots of a box with an odd side, if it holds a piece of one.
    pub(crate) part: Option<BoxPart>,
    /// The channel whose slots and mbarriers it uses, if it takes turns with that one.
    pub(crate) host: Option<BufferId>,
    /// Where it starts, once shared memory is allocated. One that nothing uses gets no room.
    pub(crate) offset: Option<u32>,
    /// Where a channel's mbarriers start, likewise.
    pub(crate) mbarriers: Option<u32>,
}

/// A piece's place in its whole box, which lies in *panels*: all its rows, by as many columns as one
/// swizzle spans.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BoxPart {
    /// That of the box's first piece, which has the slots and the mbarriers.
    pub(crate) ring: BufferId,
    /// Its first byte within a slot.
    pub(crate) start: u32,
    /// What its own rows take of a panel. Its swizzle has the panels that far apart,
    pub(crate) own_panel_bytes: u32,
    /// but they are this far apart.
    pub(crate) panel_bytes: u32,
    /// The whole box's.
    pub(crate) panels: u32,
}

/// What orders a buffer's reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BufferKind {
    /// The barrier pass.
    Plain,
    /// The waits and barriers of the loop that was pipelined through it.
    CpAsyncRing,
    /// Its mbarriers. The producer fills it by TMA.
    TmaRing,
    /// The mbarriers of `channel`, which is itself unless it is small enough to travel with
    /// another. The producer fills it by `cp.async`.
    CopyRing { channel: BufferId },
    /// Each warp, for its own slots, from which TMA stores. All such buffers lie in one place, and
    /// have the slots of the largest.
    TmaStaging,
}

impl Buffer {
    pub(crate) fn new(holds: Value, swizzle: Swizzle) -> Self {
        let (kind, (part, host, offset, mbarriers)) = (BufferKind::Plain, Default::default());
        Self { holds, slots: 1, swizzle, kind, is_tf32: false, part, host, offset, mbarriers }
    }

    /// Whether the producer fills it.
    pub(crate) fn is_produced(&self) -> bool {
        matches!(self.kind, BufferKind::TmaRing | BufferKind::CopyRing { .. })
    }

    /// Whether the buffer of this `id` is a *channel*: a ring with mbarriers of its own.
    pub(crate) fn is_channel(&self, id: BufferId) -> bool {
        self.is_produced() && self.channel(id) == id
    }

    /// The ring whose mbarriers and slot numbers the buffer of this `id` goes by.
    pub(crate) fn channel(&self, id: BufferId) -> BufferId {
        let own = self.part.map_or(id, |part| part.ring);
        if let BufferKind::CopyRing { channel } = self.kind { channel } else { own }
    }

    /// Whether it is in use throughout the kernel, from one program into the next.
    pub(crate) fn is_resident(&self) -> bool {
        match self.kind {
            BufferKind::Plain | BufferKind::CpAsyncRing => false,
            BufferKind::TmaRing | BufferKind::CopyRing { .. } | BufferKind::TmaStaging => true,
        }
    }

    /// The bytes of one slot. Those of a box with an odd side all count for its first piece.
    pub(crate) fn slot_bytes(&self) -> u32 {
        match self.part {
            Some(BoxPart { start: 0, panel_bytes, panels, .. }) => panels * panel_bytes,
            Some(_) => 0,
            None => self.swizzle.bytes(),
        }
    }

    /// The bytes of its own slots.
    pub(crate) fn size(&self) -> u32 {
        self.own_slots() * self.slot_bytes()
    }

    /// The bytes of its mbarriers, if it is a channel.
    pub(crate) fn mbarrier_bytes(&self) -> u32 {
        self.own_slots() * SLOT_MBARRIER_BYTES
    }

    fn own_slots(&self) -> u32 {
        if self.host.is_some() { 0 } else { self.slots }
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
    /// An axis on which each copy may stop short, as at the end of a slice.
    ///
    /// The map makes it 2³⁰ long, and two more axes follow the others. A copy of `n` rows from row
    /// `r` is at `2³⁰ - n` on it, so its other rows are past the edge. It is at `r + n` on the next,
    /// which has the same stride, and at 2³⁰ on the last, whose stride undoes the 2³⁰ modulo 2⁶⁴.
    /// Starting the map before the tensor would save an axis, but a load faults unless that
    /// address is mapped.
    pub clipped: Option<usize>,
    /// What it is for.
    pub purpose: Purpose,
}

/// What TMA does through a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Fills shared memory.
    Load,
    /// The same, and rounds `f32` to tf32 on the way.
    LoadAsTf32,
    /// Fills L2.
    Prefetch,
    /// Writes from shared memory.
    Store,
    /// Adds elements of that type atomically, from shared memory.
    Add(Element),
}

impl Purpose {
    /// Whether a lowering cannot run without the map.
    pub fn is_needed(self) -> bool {
        matches!(self, Self::Load | Self::LoadAsTf32)
    }

    /// Whether it writes, for which the contiguous axis must be a whole number of 16 bytes long.
    pub fn writes(self) -> bool {
        matches!(self, Self::Store | Self::Add(_))
    }
}
