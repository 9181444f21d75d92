//! Cuts each stored box into pieces that one warp holds, so that no warp waits for another.

use super::occupancy::{MAX_RESIDENT_BLOCKS, plan_occupancy};
use super::tensor_maps::{CLIPPED_ACROSS, tensor_map};
use crate::ir::*;
use crate::layout::{LANE_BITS, Layout, Swizzle, VECTOR_BYTES};
use crate::passes::{Refused, tma_remark};
use crate::plan::Plan;
use crate::target::WARP_THREADS;

const PIECE_BYTES: u32 = 2048;
const SMALL_PIECE_BYTES: u32 = 512;
const MIN_ROWS: u32 = 8;
const ROW_BYTES: u32 = 128;

const MISSHAPEN: &str =
    "a warp does not hold 8 rows of 16 contiguous bytes of it; use a larger tile or fewer `warps`";

pub(crate) fn stage_tma_stores(kernel: &mut Kernel, plan: &Plan) -> Result<(), Refused> {
    let has_most_blocks = |kernel: &Kernel| {
        let mut kernel = kernel.clone();
        plan_occupancy(&mut kernel, plan);
        kernel.occupancy.is_some_and(|occupancy| occupancy.resident_blocks == MAX_RESIDENT_BLOCKS)
    };
    // Another block hides the maths between two dots, which is worth a slower store.
    let mut dots = 0;
    kernel.body.walk(&mut |op| dots += u32::from(op.is_dot()));
    let small = (dots > 1).then(|| kernel.clone());
    cut_into_pieces(kernel, plan, PIECE_BYTES)?;
    if let Some(mut small) = small.filter(|_| !has_most_blocks(kernel))
        && cut_into_pieces(&mut small, plan, SMALL_PIECE_BYTES).is_ok()
        && has_most_blocks(&small)
    {
        *kernel = small;
    }
    Ok(())
}

fn cut_into_pieces(kernel: &mut Kernel, plan: &Plan, piece_bytes: u32) -> Result<(), Refused> {
    let (mut body, mut outcome) = (std::mem::take(&mut kernel.body), Ok(()));
    body.walk_mut(&mut |op| {
        if let OpKind::TmaStore { .. } = op.kind {
            match staged(kernel, plan, op, piece_bytes) {
                Ok(staged) => op.kind = staged,
                Err(reason) => {
                    kernel.remarks.push(tma_remark(kernel, op, reason));
                    outcome = Err(Refused);
                }
            }
        }
    });
    kernel.body = body;
    outcome
}

fn staged(
    kernel: &mut Kernel,
    plan: &Plan,
    op: &Op,
    piece_bytes: u32,
) -> Result<OpKind, &'static str> {
    let OpKind::TmaStore { argument, ref axes, clipped, adds } = op.kind else {
        return Err(MISSHAPEN);
    };
    let (tile, last) = (op.value(), axes.len() - 1);
    if clipped == Some(last) {
        return Err(CLIPPED_ACROSS);
    }
    let ty = kernel.values.ty(tile);
    let across = within_warp(
        &axes[last],
        op.layout(),
        ROW_BYTES.min(piece_bytes / MIN_ROWS) / ty.element.bytes(),
    );
    let down = axes[..last].iter().rposition(|bits| !bits.is_empty()).ok_or(MISSHAPEN)?;
    let rows =
        within_warp(&axes[down], op.layout(), (piece_bytes / ty.element.bytes()) >> across.len());
    let piece = [across, rows].concat();
    let fills_lanes = (0..LANE_BITS)
        .all(|lane| op.layout().element_bit(lane).is_some_and(|bit| piece.contains(&bit)));
    if !fills_lanes
        || 1 << rows.len() < MIN_ROWS
        || ty.element.bytes() << across.len() < VECTOR_BYTES
        || op.layout().copy_mask(plan.thread_bits) != 0
    {
        return Err(MISSHAPEN);
    }
    let mut swizzle = Swizzle::panels(ty, across, rows);
    (0..)
        .zip(&mut swizzle.columns)
        .filter(|(bit, _)| !piece.contains(bit))
        .for_each(|(_, column)| *column = 0);
    kernel.buffers.push(Buffer {
        slots: plan.threads() / WARP_THREADS,
        kind: BufferKind::TmaStaging,
        ..Buffer::new(tile, swizzle)
    });
    let copy = [(last, across.len()), (down, rows.len())];
    let purpose = if adds { Purpose::Add(ty.element) } else { Purpose::Store };
    kernel.tensor_maps.push(tensor_map(kernel, argument, copy, clipped, purpose));
    Ok(OpKind::TmaStoreStaged {
        staging: kernel.buffers.len() - 1,
        map: kernel.tensor_maps.len() - 1,
        axes: axes.to_vec(),
    })
}

/// The first of `bits` that stay within one warp, for up to `most` elements.
fn within_warp(bits: &[u32], layout: Layout, most: u32) -> &[u32] {
    let within = bits
        .iter()
        .take_while(|&&bit| layout.thread_bit(bit).is_none_or(|thread| thread < LANE_BITS));
    &bits[..within.count().min(most.ilog2() as usize)]
}
