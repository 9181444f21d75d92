//! Splits each tile with an odd side into *pieces* whose sides are powers of two, which are all that
//! layouts describe.
//!
//! 1. How a side is [cut](cuts) follows from its length alone, so tiles that meet have like pieces.
//! 2. The last piece along an axis may be *padded*. Padding holds anything, and element-wise
//!    operations compute on it. Accesses and assertions mask it off, a dot zeroes it along K, and
//!    folds pass over it.
//! 3. What moves elements between pieces becomes aligned slices and concatenations, or else gathers.
//! 4. Accesses and reductions are marked as pieces, for the passes that join them again.

mod cuts;
mod folds;
mod moves;
mod operations;
mod reflow;
mod splitter;

use super::tile::{simplify, sink_slices};
use crate::ir::{Kernel, Op, OpKind};
use splitter::Splitter;

/// Whether it has an odd side, or a part of a tile that may not be aligned.
pub(crate) fn needs_splitting(kernel: &Kernel) -> bool {
    kernel.body.any(&mut |op| match op.results[..] {
        _ if is_of_parts(op) => true,
        // Every other tile is made from a single result.
        [result] => kernel.values.ty(result).shape.is_odd(),
        _ => false,
    })
}

pub(crate) fn split_sides(kernel: &mut Kernel) {
    if kernel.body.any(&mut |op| is_of_parts(op)) {
        sink_slices(kernel, cuts::is_whole_pieces);
    }
    Splitter::new(&mut kernel.values).block(&mut kernel.body);
    simplify(kernel);
}

fn is_of_parts(op: &Op) -> bool {
    matches!(op.kind, OpKind::Slice { .. } | OpKind::Concat { .. })
}
