//! Brings each dot together with the loads that a branch chooses for it, so that they can start early.
//!
//! ```text
//! for { x = if c { load a } else { load b }; dot(x) }
//!
//! if c { for { dot(load a) } } else { for { dot(load b) } }      if the loop does not change c
//! for { dot(load a) }; for { dot(load b) }                       if c compares the counter
//! for { if c { dot(load a) } else { dot(load b) } }              otherwise
//! ```
//!
//! Each doubles the loop's code, so it is done only to innermost loops.

use super::ranges::Part;
use crate::analysis::Definitions;
use crate::ir::*;

/// Splits each loop on one such branch, and returns whether any had one.
pub(super) fn split_on_choices(kernel: &mut Kernel) -> bool {
    kernel.body.number_ops();
    let (mut choices, mut has_changed) = (find(kernel), false);
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for op in std::mem::take(&mut block.ops) {
            let choice = choices.remove(op.id());
            has_changed |= choice.is_some();
            match choice {
                Some(position) => split(op, position, values, &mut block.ops),
                None => block.ops.push(op),
            }
        }
    });
    has_changed
}

/// Appends to `out` what stands for the loop `op`, split on the branch at `position`.
fn split(mut op: Op, position: usize, values: &mut Values, out: &mut Vec<Op>) {
    let (condition, at) = (op.body().ops[position].condition(), op.body().ops[position].at);
    let whole = |op: &Op| Block { outputs: op.results.clone(), ..Block::of(vec![op.clone()]) };
    let either_way = |block: Block, results, values: &mut Values| Op {
        blocks: [true, false].map(|truth| assuming(&block, condition, truth, at, values)).into(),
        ..Op::new(OpKind::If, vec![condition], results, at)
    };
    if !op.body().defines(condition) {
        return out.push(either_way(whole(&op), op.results, values));
    }
    let breaks = op.body().any_exit(|exit| op.label().map(Exit::Break) == Some(exit));
    if let [Some(holds), Some(fails)] =
        [true, false].map(|truth| Part::of(&op, condition, truth, values))
        && holds.starts_later != fails.starts_later
        && !breaks
    {
        op.blocks[0].ops.retain(|op| op.results != [condition]);
        let mut parts = [(holds, true), (fails, false)];
        parts.sort_by_key(|(part, _)| part.starts_later);
        for (Part { ops, range, .. }, truth) in parts {
            op.set_range(range);
            let copy = assuming(&whole(&op), condition, truth, at, values);
            copy.outputs
                .iter()
                .enumerate()
                .for_each(|(carried, &start)| op.set_start(carried, start));
            out.extend(ops.into_iter().chain(copy.ops));
        }
        return out.last_mut().expect("a copy ends with its loop").results = op.results;
    }
    let body = &mut op.blocks[0];
    let rest = Block { outputs: body.outputs.clone(), ..Block::of(body.ops.split_off(position)) };
    body.outputs = rest.outputs.iter().map(|&output| values.add(values.ty(output))).collect();
    body.ops.push(either_way(rest, body.outputs.clone(), values));
    out.push(op);
}

/// For each loop, the position of its first branch that chooses a load for a dot.
fn find(kernel: &Kernel) -> OpMap<usize> {
    let mut choices = OpMap::default();
    if !kernel.body.any(&mut |op| op.is_dot()) {
        return choices;
    }
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    kernel.body.walk(&mut |op| {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return };
        if body.exit != Exit::Yield || body.any(&mut |op| op.is_loop()) {
            return;
        }
        let mut operands = ValueMap::default();
        for dot in body.ops.iter().filter(|op| op.is_dot()).map(Op::dot) {
            operands.insert(definitions.behind_views(dot.a), ());
            operands.insert(definitions.behind_views(dot.b), ());
        }
        let is_choice = |branch: &Op| {
            let chooses_load = |arm: &Block, at: usize| {
                let tile = definitions.behind_views(arm.outputs[at]);
                // A copy of the rest gains nothing for a load that is made either way.
                definitions.op(tile).is_some_and(|load| load.access().is_some())
                    && (arm.defines(tile)
                        || body.defines(tile) && !body.defines(branch.condition()))
            };
            branch.kind == OpKind::If
                && branch.blocks.iter().all(|arm| arm.exit == Exit::Yield)
                && branch.results.iter().enumerate().any(|(at, &result)| {
                    operands.contains(result)
                        && branch.blocks.iter().any(|arm| chooses_load(arm, at))
                })
        };
        if let Some(position) = body.ops.iter().position(is_choice) {
            choices.insert(op.id(), position);
        }
    });
    choices
}

/// A copy of `block` in which `condition` is a constant.
fn assuming(
    block: &Block,
    condition: Value,
    truth: bool,
    at: Location,
    values: &mut Values,
) -> Block {
    let (mut copy, mut known, mut twins) = (block.clone(), Vec::new(), ValueMap::default());
    let constant = values.append(&mut known, OpKind::Constant(truth.into()), &[], Type::FLAG, at);
    twins.insert(condition, constant);
    copy.refresh(values, &mut twins);
    copy.relabel(values);
    copy.ops.splice(0..0, known);
    copy
}
