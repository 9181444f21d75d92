//! Where a sequence lies, as a kernel finds it.

use tile_kernel::prelude::*;

/// One sequence's positions in a tensor of `[batch, position, head, feature]`.
#[tile_type]
pub(crate) struct Span {
    pub(crate) batch: usize,
    pub(crate) start: usize,
    pub(crate) len: usize,
    /// `len`, and any padding after it.
    pub(crate) room: usize,
}

/// The span of this program's sequence, which is its place on the grid's last axis.
#[tile_fn]
pub(crate) fn locate(offsets: Option<&[u32]>, lengths: Option<&[u32]>, longest: usize) -> Span {
    let sequence = program_id(2);
    let mut span = Span { batch: sequence, start: 0, len: longest, room: longest };
    if let Some(offsets) = offsets {
        span = packed(offsets, longest);
    }
    if let Some(lengths) = lengths {
        span.len = lengths[sequence] as usize;
        assert!(
            span.len <= longest,
            "a sequence's length is more than its tensor or its pages hold"
        );
    }
    span
}

/// [`locate`] for sequences that lie end to end.
#[tile_fn]
pub(crate) fn packed(offsets: &[u32], longest: usize) -> Span {
    let (start, end) = (offsets[program_id(2)] as usize, offsets[program_id(2) + 1] as usize);
    assert!(
        (start <= end) & (end - start <= longest),
        "the offsets of packed sequences fall, or differ by more than `longest`"
    );
    Span { batch: 0, start, len: end - start, room: end - start }
}
