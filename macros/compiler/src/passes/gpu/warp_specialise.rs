//! Warp specialisation: gives a kernel's TMA loads to a producer warp.
//!
//! The producer runs the kernel's scalar control flow and starts each load; the consumers run
//! the rest, and wait where the load stood. Nothing else is needed to pipeline any loop, or one
//! program into the next: the producer is simply ahead, by as many slots as the rings have.
//!
//! It refuses unless:
//!
//! 1. each box is at least 8 rows of 16 contiguous bytes, and starts on 16 bytes;
//! 2. the producer can compute every branch, bound and origin alone: from scalars, and from memory
//!    that cannot change;
//! 3. no exit comes between a consumer's wait for a slot and its last read of it.
//!
//! `docs/internals/mbarriers.md` shows why those rules exclude deadlock.

use super::tensor_maps::tensor_map;
use crate::analysis::AxisAnalysis;
use crate::ir::*;
use crate::layout::VECTOR_BYTES;
use crate::passes::dead_code::{remove_all_but, remove_dead_code};
use crate::passes::{Refused, tma_remark};
use crate::plan::Plan;

/// TMA moves up to 256 rows of up to 128 bytes at once.
const MAX_ROW_BITS: usize = 8;
/// A swizzle repeats after 8 rows.
const MIN_ROW_BITS: usize = 3;

const NEEDS_CONSUMERS: &str = "no load uses TMA: control flow or an origin depends on a tile, on a \
    `&mut` argument, or on a `while` or `loop`";
const LEAVES_HOLDING: &str =
    "no load uses TMA: a `break`, `continue` or `return` comes between a load and its last use";

pub(crate) fn specialise_warps(kernel: &mut Kernel, plan: &Plan) -> Result<(), Refused> {
    split(kernel, plan).map_err(|remark| {
        kernel.remarks.push(remark);
        Refused
    })
}

fn split(kernel: &mut Kernel, plan: &Plan) -> Result<(), String> {
    add_exact_buffers(kernel);
    let (axis_info, mut rings, mut refusal) =
        (AxisAnalysis::new(kernel, &plan.needs), Vec::new(), None);
    kernel.body.walk(&mut |op| {
        if let OpKind::TmaLoad { argument, axes } = &op.kind {
            match ring_for(op, *argument, axes, kernel, plan, &axis_info) {
                Ok(ring) => rings.push((op.result(), ring)),
                Err(reason) => refusal = Some(tma_remark(kernel, op, reason)),
            }
        }
    });
    if refusal.is_some() || rings.is_empty() {
        return refusal.map_or(Ok(()), Err);
    }
    for (tile, (ring, map)) in rings {
        kernel.buffers[ring].kind = BufferKind::TmaRing;
        kernel.tensor_maps.push(map);
        load_through_ring(kernel, tile, ring);
    }

    let mut producer = kernel.body.clone();
    let is_scalar = |value: &Value| !kernel.values.is_tile(*value);
    remove_all_but(&mut producer, &kernel.values, &|op| match op.kind {
        OpKind::Assert(_) => is_scalar(&op.condition()),
        _ => matches!(op.kind, OpKind::TmaIssue { .. } | OpKind::Loop(_)),
    });
    let needs_consumers = |op: &Op| {
        let can_change =
            op.argument().is_some_and(|argument| kernel.arguments[argument].kind.is_writable());
        can_change
            || matches!(op.kind, OpKind::Loop(_))
            || !op.operands.iter().chain(&op.results).all(is_scalar)
    };
    if producer.any(&mut |op| needs_consumers(op)) {
        return Err(NEEDS_CONSUMERS.to_owned());
    }
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::TmaIssue { ring, .. } = op.kind {
            (op.kind, op.operands) = (OpKind::ConsumerWait(ring), Vec::new());
        }
    });
    remove_dead_code(kernel);
    if can_leave_holding(&kernel.body, &kernel.values) {
        return Err(LEAVES_HOLDING.to_owned());
    }
    kernel.producer = Some(producer);
    Ok(())
}

/// A box that is wanted both rounded to tf32 and whole lands whole, in a buffer of its own.
fn add_exact_buffers(kernel: &mut Kernel) {
    let (uses, buffers) = (kernel.body.count_uses(&kernel.values), &mut kernel.buffers);
    kernel.body.walk(&mut |op| {
        if let (OpKind::TmaLoad { .. }, &[tile]) = (&op.kind, &op.results[..])
            && uses[tile.index()] > 1
            && buffers.iter().all(|buffer| buffer.holds != tile || buffer.is_tf32)
            && let Some(rounded) = buffers.iter().find(|buffer| buffer.holds == tile)
        {
            buffers.push(Buffer::new(tile, rounded.swizzle.clone()));
        }
    });
}

/// The buffer that a box can land in, and the map that puts it there.
fn ring_for(
    op: &Op,
    argument: usize,
    axes: &[Vec<u32>],
    kernel: &Kernel,
    plan: &Plan,
    axis_info: &AxisAnalysis,
) -> Result<(BufferId, TensorMap), &'static str> {
    const MISSHAPEN: &str = "its tile is not at least 8 rows of 16 contiguous bytes";
    let (element, unit) =
        (kernel.arguments[argument].element, plan.unit_axis(argument).ok_or(MISSHAPEN)?);
    let holders = (0..kernel.buffers.len()).filter(|&id| kernel.buffers[id].holds == op.result());
    let ring = holders.min_by_key(|&id| kernel.buffers[id].is_tf32).ok_or(MISSHAPEN)?;
    let order = kernel.buffers[ring].swizzle.order();
    let common =
        |bits: &[u32], stored: &[u32]| bits.iter().zip(stored).take_while(|(a, b)| a == b).count();
    let across = common(&axes[unit], &order).min((128 / element.bytes()).ilog2() as usize);
    let down = axes
        .iter()
        .position(|bits| bits.first().is_some_and(|bit| order.get(across) == Some(bit)))
        .ok_or(MISSHAPEN)?;
    let rows = common(&axes[down], &order[across..]).min(MAX_ROW_BITS);
    if element.bytes() << across < VECTOR_BYTES || rows < MIN_ROW_BITS {
        return Err(MISSHAPEN);
    }
    if axis_info.zeros(op.origin(unit)) < (VECTOR_BYTES / element.bytes()).ilog2() {
        return Err("its origin on the contiguous axis is not known to be a multiple of 16 bytes");
    }

    let has_exact_use = kernel.body.count_uses(&kernel.values)[op.result().index()] > 1
        || kernel.body.any(&mut |user| {
            user.read_buffers(&kernel.values).contains(&ring) && !user.is_tf32_dot()
        });
    let map = tensor_map(argument, element, axes.len(), [(unit, across), (down, rows)], false);
    Ok((ring, TensorMap { rounds_to_tf32: !has_exact_use, ..map }))
}

/// Turns the load of `tile` into a `TmaIssue`, and a read of the slot that it fills.
fn load_through_ring(kernel: &mut Kernel, tile: Value, ring: BufferId) {
    let (map, values) = (kernel.tensor_maps.len() - 1, &mut kernel.values);
    let slot = values.add(Type::SLOT);
    values[slot].interval = Interval::new(0, i32::MAX.into());
    values.suggest_name(slot, "slot");
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            match op.kind {
                OpKind::StoreShared(id) if id == ring => continue,
                OpKind::SharedTile(id) if id == ring => op.set_slot(slot),
                OpKind::TmaLoad { axes, .. } if op.results == [tile] => {
                    block.ops.push(Op::new(
                        OpKind::TmaIssue { ring, map, axes },
                        op.operands,
                        vec![slot],
                        op.at,
                    ));
                    let shared = values.append(
                        &mut block.ops,
                        OpKind::SharedTile(ring),
                        &[slot],
                        values.ty(tile),
                        op.at,
                    );
                    op = Op::new(OpKind::LoadShared, vec![shared], vec![tile], op.at);
                }
                _ => {}
            }
            block.ops.push(op);
        }
    });
}

/// Whether the consumers could take an exit while they hold a slot.
fn can_leave_holding(block: &Block, values: &Values) -> bool {
    block.ops.iter().enumerate().any(|(position, op)| match op.kind {
        OpKind::ConsumerWait(ring) => block.ops
            [position..=block.last_reader(position, ring, values)]
            .iter()
            .any(Op::can_be_left),
        _ => op.blocks.iter().any(|inner| can_leave_holding(inner, values)),
    })
}
