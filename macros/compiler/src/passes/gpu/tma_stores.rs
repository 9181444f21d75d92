//! Cuts each stored box into pieces that one warp holds, so that no warp waits for another.

use super::occupancy::{Demand, MAX_RESIDENT_BLOCKS};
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

/// The buffer in which a store's pieces are staged, and the map that moves one.
type Staging = (Buffer, TensorMap);

pub(crate) fn stage_tma_stores(kernel: &mut Kernel, plan: &Plan) -> Result<(), Refused> {
    kernel.body.number_ops();
    let (mut stores, mut dots) = (Vec::new(), 0);
    kernel.body.walk(&mut |op| {
        stores.extend(matches!(op.kind, OpKind::TmaStore { .. }).then_some(op));
        dots += u32::from(op.is_dot());
    });
    let (mut stagings, mut refusals) = (Vec::new(), Vec::new());
    for store in &stores {
        match staging(kernel, plan, store, PIECE_BYTES) {
            Ok(staging) => stagings.push(staging),
            Err(reason) => refusals.push(tma_remark(kernel, store, reason)),
        }
    }
    if !refusals.is_empty() {
        kernel.remarks.extend(refusals);
        return Err(Refused);
    }
    // Another block hides the maths between two dots, which is worth a slower store.
    let small = stores.iter().map(|store| staging(kernel, plan, store, SMALL_PIECE_BYTES));
    if (dots > 1 && !stores.is_empty())
        && let Ok(small) = small.collect::<Result<Vec<_>, _>>()
    {
        let demand = Demand::of(kernel, plan);
        let has_most_blocks = |stagings: &[Staging]| {
            let buffers = kernel.buffers.iter().chain(stagings.iter().map(|staging| &staging.0));
            demand.fit(&mut buffers.cloned().collect::<Vec<_>>(), plan) == MAX_RESIDENT_BLOCKS
        };
        if !has_most_blocks(&stagings) && has_most_blocks(&small) {
            stagings = small;
        }
    }

    let mut of_store = OpMap::default();
    stores.iter().zip(stagings).for_each(|(store, staging)| of_store.insert(store.id(), staging));
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::TmaStore { axes, .. } = &op.kind {
            let (staging, map) = (kernel.buffers.len(), kernel.tensor_maps.len());
            op.kind = OpKind::TmaStoreStaged { staging, map, axes: axes.clone() };
            let (buffer, map) = of_store.remove(op.id()).expect("each store has its staging");
            kernel.buffers.push(buffer);
            kernel.tensor_maps.push(map);
        }
    });
    Ok(())
}

fn staging(
    kernel: &Kernel,
    plan: &Plan,
    op: &Op,
    piece_bytes: u32,
) -> Result<Staging, &'static str> {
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
    let most_rows = (piece_bytes / ty.element.bytes()) >> across.len();
    let rows_of = |axis: usize| within_warp(&axes[axis], op.layout(), most_rows);
    let has_lanes = |axis| rows_of(axis).iter().any(|&bit| op.layout().thread_bit(bit).is_some());
    let down = (0..last).max_by_key(|&axis| (has_lanes(axis), !axes[axis].is_empty()));
    let (down, rows) = down.map(|down| (down, rows_of(down))).ok_or(MISSHAPEN)?;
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
    let buffer = Buffer {
        slots: plan.threads() / WARP_THREADS,
        kind: BufferKind::TmaStaging,
        ..Buffer::new(tile, swizzle)
    };
    let copy = [(last, across.len()), (down, rows.len())];
    let purpose = if adds { Purpose::Add(ty.element) } else { Purpose::Store };
    Ok((buffer, tensor_map(kernel, argument, copy, clipped, purpose)))
}

/// The first of `bits` that stay within one warp, for up to `most` elements.
fn within_warp(bits: &[u32], layout: Layout, most: u32) -> &[u32] {
    let within = bits
        .iter()
        .take_while(|&&bit| layout.thread_bit(bit).is_none_or(|thread| thread < LANE_BITS));
    &bits[..within.count().min(most.ilog2() as usize)]
}
