//! Loads the pieces of a box with an odd side as one box: through one map, into one ring, with one
//! wait. They lie there as a whole tile would, so that one `wgmma` can read across them.
//!
//! It applies where:
//!
//! 1. the pieces make up a rectangle on two axes, of no more rows than one copy has;
//! 2. each is stored along the contiguous axis, and is at least as wide as the least swizzle;
//! 3. each `wgmma` reads a piece as it is, or transposed.
//!
//! All the panels are then as wide as the narrowest piece's.

use super::tensor_maps::{MAX_ROW_BITS, MIN_ROW_BITS};
use crate::analysis::Definitions;
use crate::ir::*;
use crate::layout::Swizzle;

/// `wgmma` reads no narrower rows.
const MIN_SWIZZLE_BYTES: u32 = 32;

/// A `TmaLoad`, with the buffer that it lands in and the map that puts it there.
pub(super) struct LoadedBox {
    pub(super) load: Op,
    pub(super) ring: BufferId,
    pub(super) map: TensorMap,
}

impl LoadedBox {
    fn axes_and_whole(&self) -> (&BoxAxes, Option<Label>) {
        let OpKind::TmaLoad { axes, whole, .. } = &self.load.kind else {
            unreachable!("a box is loaded by TMA")
        };
        (axes, *whole)
    }
}

/// A piece's positions in its box, along the contiguous axis and then along the other.
struct Extent {
    start: [u32; 2],
    len: [u32; 2],
}

/// `boxes` are in the kernel's order. The first piece of each that is joined gets the whole's map.
pub(super) fn join_boxes(kernel: &mut Kernel, boxes: &mut [LoadedBox]) {
    let are_pieces = |a: &LoadedBox, b: &LoadedBox| {
        a.axes_and_whole().1.is_some_and(|whole| b.axes_and_whole().1 == Some(whole))
    };
    for pieces in boxes.chunk_by_mut(are_pieces).filter(|pieces| pieces.len() > 1) {
        join(kernel, pieces);
    }
}

fn join(kernel: &mut Kernel, pieces: &mut [LoadedBox]) -> Option<()> {
    let (first, definitions) = (&pieces[0], Definitions::new(&kernel.body, &kernel.values));
    let down = (1..first.map.axes.len()).find(|&at| first.map.sides[at] > 1)?;
    let axes = [first.map.axes[0], first.map.axes[down]];
    let extent = |piece| extent(piece, first, axes, kernel, &definitions);
    let extents: Vec<Extent> = pieces.iter().map(extent).collect::<Option<_>>()?;
    let [columns, rows] =
        [0, 1].map(|at| extents.iter().fold(0, |end, each| end.max(each.start[at] + each.len[at])));
    let width = pieces.iter().map(|piece| piece.map.sides[0]).min()?;
    let row_bytes = pieces.iter().map(|piece| piece.map.swizzle_bytes).min()?;
    let is_aligned = |&Extent { start: [column, row], .. }: &Extent| {
        column.is_multiple_of(width) && row.is_multiple_of(1 << MIN_ROW_BITS)
    };
    let area: u32 = extents.iter().map(|each| each.len[0] * each.len[1]).sum();
    if (rows > 1 << MAX_ROW_BITS || row_bytes < MIN_SWIZZLE_BYTES)
        || area != rows * columns
        || !extents.iter().all(is_aligned)
        || extents[1..].iter().any(|each| each.start == [0, 0])
    {
        return None;
    }

    let (ring, panel_bytes, panels) = (first.ring, rows * row_bytes, columns / width);
    for (piece, Extent { start: [column, row], len }) in pieces.iter().zip(extents) {
        let [contiguous, others] = axes.map(|axis| &piece.axes_and_whole().0[axis]);
        let (within, beyond) = contiguous.split_at(width.ilog2() as usize);
        let (ty, buffer) = (kernel.values.ty(piece.load.result()), &mut kernel.buffers[piece.ring]);
        buffer.swizzle = Swizzle::panels(ty, within, &[others, beyond].concat());
        let start = column / width * panel_bytes + row * row_bytes;
        let own_panel_bytes = len[1] * row_bytes;
        buffer.part = Some(BoxPart { ring, start, own_panel_bytes, panel_bytes, panels });
    }
    let map = &mut pieces[0].map;
    (map.sides[0], map.sides[down], map.swizzle_bytes) = (width, rows, row_bytes);
    Some(())
}

/// Where `piece` lies from the `first` on two `axes`, if it can be loaded with that.
fn extent(
    piece: &LoadedBox,
    first: &LoadedBox,
    axes: [usize; 2],
    kernel: &Kernel,
    definitions: &Definitions,
) -> Option<Extent> {
    let (all, ty) = (piece.axes_and_whole().0, kernel.values.ty(piece.load.result()));
    let distances =
        Distances { values: &kernel.values, definition: &|value| definitions.op(value) };
    let distance = |axis: usize| {
        let distance = distances.between(first.load.origin(axis), piece.load.origin(axis))?;
        u16::try_from(distance).ok().map(u32::from)
    };
    let is_flat =
        |axis: usize| axes.contains(&axis) || all[axis].is_empty() && distance(axis) == Some(0);
    let bits = axes.map(|axis| &all[axis]);
    let is_regrouped = |operand: Value| {
        let (shape, map) = (kernel.values.ty(operand).shape, definitions.root(operand).1);
        let last: Vec<u32> =
            shape.axis_bits(shape.rank() - 1).filter_map(|bit| map.source_of(bit)).collect();
        kernel.values.buffer(operand) == Some(piece.ring) && !bits.contains(&&last)
    };
    let regroups =
        |op: &Op| op.is_wgmma() && [op.dot().a, op.dot().b].into_iter().any(is_regrouped);
    let fits = (0..all.len()).all(is_flat)
        && (piece.map.purpose, piece.map.clipped) == (first.map.purpose, first.map.clipped)
        && kernel.buffers[piece.ring].swizzle == Swizzle::panels(ty, bits[0], bits[1])
        && !kernel.body.any(&mut |op| regroups(op));
    let start = [distance(axes[0])?, distance(axes[1])?];
    fits.then(|| Extent { start, len: bits.map(|bits| 1 << bits.len()) })
}
