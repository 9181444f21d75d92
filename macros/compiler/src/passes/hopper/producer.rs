//! Gives a kernel's boxes to a producer warp.
//!
//! The producer runs the kernel's scalar control flow and starts each load; the consumers run
//! the rest, and wait where the load stood. Nothing else is needed to pipeline any loop, or one
//! program into the next: the producer is simply ahead, by as many slots as the rings have.

use super::maps::tensor_map;
use crate::analysis::{Definitions, Patterns};
use crate::ir::*;
use crate::layout::VECTOR_BYTES;
use crate::output::TensorMap;
use crate::passes::dead_code::{remove_all_but, remove_dead_code};
use crate::plan::Plan;

/// The copy engine moves up to 256 rows of up to 128 bytes at once.
const MAX_ROW_BITS: usize = 8;
/// A swizzle repeats after 8 rows.
const MIN_ROW_BITS: usize = 3;

/// Returns whether it could.
pub(in crate::passes) fn split_producer(kernel: &mut Kernel, plan: &Plan) -> bool {
    split(kernel, plan).map_err(|remark| kernel.hopper.remarks.push(remark)).is_ok()
}

fn split(kernel: &mut Kernel, plan: &Plan) -> Result<(), String> {
    add_exact_buffers(kernel);
    let (patterns, mut rings, mut refusal) = (Patterns::new(kernel, &plan.needs), Vec::new(), None);
    kernel.body.walk(&mut |op| {
        if let (OpKind::Box { argument, axes }, [_]) = (&op.kind, &op.results[..]) {
            match ring_for(op, *argument, axes, kernel, plan, &patterns) {
                Ok(ring) => rings.push((op.results[0], ring)),
                Err(reason) => refusal = Some(super::remark(kernel, op, reason)),
            }
        }
    });
    if refusal.is_some() || rings.is_empty() {
        return refusal.map_or(Ok(()), Err);
    }
    for (tile, (ring, map)) in rings {
        kernel.buffers[ring].role = Role::Received { barriers: 0 };
        kernel.hopper.maps.push(map);
        receive(kernel, tile, ring);
    }

    let mut producer = kernel.body.clone();
    let is_scalar = |value: &Value| !kernel.values.is_tile(*value);
    remove_all_but(&mut producer, &kernel.values, &|op| match op.kind {
        OpKind::Assert(_) => is_scalar(&op.operands[0]),
        _ => matches!(op.kind, OpKind::Receive { .. } | OpKind::Loop(_)),
    });
    let needs_consumers = |op: &Op| {
        let can_change =
            op.argument().is_some_and(|argument| kernel.arguments[argument].kind.is_writable());
        can_change
            || matches!(op.kind, OpKind::Loop(_))
            || !op.operands.iter().chain(&op.results).all(is_scalar)
    };
    if producer.any(&mut |op| needs_consumers(op)) {
        return Err("no load uses TMA: control flow or an origin depends on a tile, on a `&mut` argument, or on a `while` or `loop`".to_owned());
    }
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::Receive { .. } = op.kind {
            op.operands.clear();
        }
    });
    remove_dead_code(kernel);
    if can_leave_holding(&kernel.body, &Definitions::new(&kernel.body, &kernel.values)) {
        return Err("no load uses TMA: a `break`, `continue` or `return` comes between a load and its last use".to_owned());
    }
    kernel.hopper.producer = Some(producer);
    Ok(())
}

/// A box that is wanted both rounded to tf32 and whole lands whole, in a buffer of its own.
fn add_exact_buffers(kernel: &mut Kernel) {
    let (uses, buffers) = (kernel.body.count_uses(&kernel.values), &mut kernel.buffers);
    kernel.body.walk(&mut |op| {
        if let (OpKind::Box { .. }, &[tile]) = (&op.kind, &op.results[..])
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
    patterns: &Patterns,
) -> Result<(BufferId, TensorMap), &'static str> {
    const MISSHAPEN: &str = "its tile is not at least 8 rows of 16 contiguous bytes";
    let (element, unit) =
        (kernel.arguments[argument].element, plan.unit_axis(argument).ok_or(MISSHAPEN)?);
    let holders = (0..kernel.buffers.len()).filter(|&id| kernel.buffers[id].holds == op.results[0]);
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
    if patterns.zeros(op.operands[unit]) < (VECTOR_BYTES / element.bytes()).ilog2() {
        return Err("its origin on the contiguous axis is not known to be a multiple of 16 bytes");
    }
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let has_exact_use = kernel.body.count_uses(&kernel.values)[op.results[0].index()] > 1
        || kernel
            .body
            .any(&mut |user| definitions.read_buffers(user).contains(&ring) && !user.is_tf32_dot());
    let map = tensor_map(argument, element, axes.len(), [(unit, across), (down, rows)], false);
    Ok((ring, TensorMap { rounds_to_tf32: !has_exact_use, ..map }))
}

/// Turns the load of `tile` into a `Receive`.
fn receive(kernel: &mut Kernel, tile: Value, ring: BufferId) {
    let (map, values) = (kernel.hopper.maps.len() - 1, &mut kernel.values);
    let slot = values.add(Type::SLOT);
    values[slot].interval = Interval::new(0, i32::MAX.into());
    values.suggest_name(slot, "slot");
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            match op.kind {
                OpKind::Fill(id) if id == ring => continue,
                OpKind::Shared(id) if id == ring => op.operands[0] = slot,
                OpKind::Box { axes, .. } if op.results == [tile] => {
                    block.ops.push(Op::new(
                        OpKind::Receive { ring, map, axes },
                        op.operands,
                        vec![slot],
                        op.at,
                    ));
                    let shared = values.append(
                        &mut block.ops,
                        OpKind::Shared(ring),
                        &[slot],
                        values.ty(tile),
                        op.at,
                    );
                    op = Op::new(OpKind::CONVERT, vec![shared], vec![tile], op.at);
                }
                _ => {}
            }
            block.ops.push(op);
        }
    });
}

/// The position of the last operation from `receive` on that reads what it received.
pub(super) fn last_reader(
    block: &Block,
    receive: usize,
    ring: BufferId,
    definitions: &Definitions,
) -> usize {
    let reads = |op: &Op| op.any(&mut |inner| definitions.read_buffers(inner).contains(&ring));
    receive + block.ops[receive..].iter().rposition(reads).unwrap_or(0)
}

fn can_leave_holding(block: &Block, definitions: &Definitions) -> bool {
    block.ops.iter().enumerate().any(|(position, op)| match op.kind {
        OpKind::Receive { ring, .. } => block.ops
            [position..=last_reader(block, position, ring, definitions)]
            .iter()
            .any(Op::can_be_left),
        _ => op.blocks.iter().any(|inner| can_leave_holding(inner, definitions)),
    })
}
