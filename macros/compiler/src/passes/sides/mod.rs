//! Splits each tile with an odd side into *pieces* whose sides are powers of two, which are all that
//! layouts describe.
//!
//! 1. How a side is [cut](cuts) follows from its length alone, so tiles that meet have like pieces.
//! 2. The last piece along an axis may be *padded*. Padding holds anything, and element-wise
//!    operations compute on it. Accesses and assertions mask it off, a dot zeroes it along K, and
//!    folds pass over it.
//! 3. What moves elements between pieces becomes aligned slices and concatenations, or else gathers.

mod cuts;
mod folds;
mod moves;
mod operations;
mod reflow;
mod splitter;

use super::tile::simplify;
use crate::ir::{Kernel, OpKind};
use splitter::Splitter;

/// Whether it has an odd side, or a part of a tile that may not be aligned.
pub(crate) fn needs_splitting(kernel: &Kernel) -> bool {
    kernel.body.any(&mut |op| match op.results[..] {
        _ if matches!(op.kind, OpKind::Slice { .. } | OpKind::Concat { .. }) => true,
        // Every other tile is made from a single result.
        [result] => kernel.values.ty(result).shape.is_odd(),
        _ => false,
    })
}

pub(crate) fn split_sides(kernel: &mut Kernel) {
    Splitter::new(&mut kernel.values).block(&mut kernel.body);
    simplify(kernel);
}
