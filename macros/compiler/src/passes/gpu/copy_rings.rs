//! Gives a ring to each load of a loop that TMA cannot make but the producer can, by `cp.async`:
//! gathers, strided rows, scalars, and tiles that feed no dot.

use crate::analysis::{AxisAnalysis, Contiguity, Definitions};
use crate::ir::*;
use crate::layout::{MIN_COPY_BYTES, Swizzle, bits_of, mask_of};
use crate::plan::Plan;
use crate::target::{WARP_THREADS, WARPGROUP_THREADS};

/// What is too narrow for `cp.async` passes through the producer's registers, which stalls it.
const MAX_NARROW_ELEMENTS: usize = 128;
/// A warp keeps up with so many copies in each iteration. More take a warpgroup.
const MAX_COPIES_OF_ONE_WARP: usize = 768;
/// A copy whose address follows from a tile counts as so many.
const GATHER_COST: usize = 4;
/// A copy outside the innermost loop is spread over at least so many of its iterations.
const INNER_ITERATIONS: usize = 4;
/// Tiles up to this size share their mbarriers with their neighbours.
pub(super) const SMALL_BYTES: u32 = 2048;

/// Whether the producer can copy the tile that `load` gives quickly enough.
pub(super) fn is_worth_copying(load: &Op, kernel: &Kernel, axis_info: &AxisAnalysis) -> bool {
    let Some(access) = load.access() else { return false };
    let contiguity = Contiguity::of(load, access, kernel, axis_info);
    contiguity.element_bytes << contiguity.vector_bits >= MIN_COPY_BYTES
        || access.shape.elements() <= MAX_NARROW_ELEMENTS
}

/// The ring of each of the loaded `tiles`, and how many threads should copy them.
pub(super) fn assign(
    kernel: &mut Kernel,
    plan: &Plan,
    tiles: &[Value],
) -> (Vec<(Value, BufferId)>, u32) {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let (axis_info, mut loads) = (AxisAnalysis::new(kernel, &plan.needs), Vec::new());
    let mut deepest = 0;
    kernel.body.walk_weighted(&mut |_, weight| deepest = weight.max(deepest));
    kernel.body.walk_weighted(&mut |op, weight| {
        if let (Some(access), &[tile]) = (op.access(), &op.results[..])
            && tiles.contains(&tile)
        {
            let cost = if definitions.is_formula(op.memory().offset) { 1 } else { GATHER_COST };
            let cost = cost * if weight < deepest { 1 } else { INNER_ITERATIONS };
            loads.push((tile, cost, Contiguity::of(op, access, kernel, &axis_info)));
        }
    });
    let (mut rings, mut copies) = (Vec::new(), 0);
    for (tile, cost, Contiguity { run, vector_bits, .. }) in loads {
        let ty = kernel.values.ty(tile);
        let suits = |buffer: &Buffer| {
            (buffer.holds == tile && !buffer.is_tf32)
                && buffer.swizzle.vector().starts_with(&run[..vector_bits as usize])
        };
        let ring = kernel.buffers.iter().position(suits).unwrap_or_else(|| {
            let rows = bits_of(mask_of(0..ty.shape.bits()) & !mask_of(run.iter().copied()));
            kernel.buffers.push(Buffer::new(tile, Swizzle::panels(ty, &run, &rows)));
            kernel.buffers.len() - 1
        });
        kernel.buffers[ring].kind = BufferKind::CopyRing { channel: ring };
        copies += cost * (ty.shape.elements() >> vector_bits);
        rings.push((tile, ring));
    }
    let takes_warpgroup =
        copies / INNER_ITERATIONS > MAX_COPIES_OF_ONE_WARP && plan.threads() >= WARPGROUP_THREADS;
    (rings, if takes_warpgroup { WARPGROUP_THREADS } else { WARP_THREADS })
}

/// Lets the small copies of a block share one channel, as far as nothing between them could stop
/// the producer. The consumers then wait for them, and release them, once.
pub(super) fn merge_small(block: &Block, rings: &ValueMap<BufferId>, buffers: &mut [Buffer]) {
    let mut shared = None;
    for op in &block.ops {
        let ring = op.results.first().and_then(|&tile| rings.get(tile));
        match ring.map(|&ring| (ring, &mut buffers[ring])) {
            Some((ring, buffer))
                if buffer.kind != BufferKind::TmaRing && buffer.size() <= SMALL_BYTES =>
            {
                buffer.kind = BufferKind::CopyRing { channel: *shared.get_or_insert(ring) };
            }
            _ if op.can_be_left()
                || op.any(&mut |op| op.is_loop())
                || op.may_have(Effects::ASSERTS) =>
            {
                shared = None
            }
            _ => {}
        }
    }
}
