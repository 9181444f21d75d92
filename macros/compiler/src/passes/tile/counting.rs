//! Makes a `for` of a `while` that only counts, so that its loads can start early.
//!
//! ```text
//! while i < end { ..; i += step }
//! ```
//!
//! `i` must be a `usize`, `end` and `step` invariant, and that test the only way out.

use crate::ir::ElementOp::*;
use crate::ir::*;

/// A counter that starts or ends below this never gets far enough to wrap.
const FAR: i128 = 1 << 62;
const MAX_STEP: i128 = u32::MAX as i128;

/// Returns whether anything changed.
pub(super) fn count_loops(kernel: &mut Kernel) -> bool {
    let (values, mut changed) = (&mut kernel.values, false);
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut replacements = ValueMap::default();
        for op in &mut block.ops {
            let Some((counted, outcomes)) = counted(op, values) else { continue };
            op.results
                .iter()
                .zip(outcomes)
                .for_each(|(&old, new)| _ = replacements.insert(old, new));
            (*op, changed) = (counted, true);
        }
        if changed {
            block.substitute(&replacements);
        }
    });
    changed
}

/// The `for`, and what stands for each result of the loop `op`.
fn counted(op: &Op, values: &mut Values) -> Option<(Op, Vec<Value>)> {
    let OpKind::Loop(label) = op.kind else { return None };
    let (mut body, test) = (op.body().clone(), op.body().ops.iter().position(|op| !op.is_pure())?);
    let mut branch = Some(body.ops.remove(test)).filter(|op| op.kind == OpKind::If)?;
    let leaving = branch
        .blocks
        .iter()
        .position(|arm| arm.exit == Exit::Break(label) && arm.ops.is_empty())?;
    let (exit, staying) = (branch.blocks.remove(leaving), branch.blocks.pop()?);
    body.ops.splice(test..test, staying.ops);
    if staying.exit == Exit::Yield {
        let mut outputs = ValueMap::default();
        branch
            .results
            .iter()
            .zip(staying.outputs)
            .for_each(|(&result, output)| _ = outputs.insert(result, output));
        body.substitute(&outputs);
    } else {
        (body.exit, body.outputs) = (staying.exit, staying.outputs);
    }
    if body.exit == Exit::Continue(label) {
        body.exit = Exit::Yield;
    }
    if body.exit != Exit::Yield
        || body.any_exit(|exit| [Exit::Break(label), Exit::Continue(label)].contains(&exit))
    {
        return None;
    }

    let maker = |value: Value| body.ops.iter().find(|op| op.results.contains(&value));
    let carried = |value: Value| body.params.iter().position(|&param| param == value);
    let condition = maker(branch.condition())?;
    let (index, end) = match (&condition.kind, &condition.operands[..], leaving) {
        (OpKind::Map(Lt), &[index, end], 1)
        | (OpKind::Map(Gt), &[end, index], 1)
        | (OpKind::Map(Ge), &[index, end], 0)
        | (OpKind::Map(Le), &[end, index], 0) => (index, end),
        _ => return None,
    };
    let position = carried(index).filter(|_| values.ty(index) == Type::INDEX)?;
    let update = maker(body.outputs[position]).filter(|op| op.kind == OpKind::Map(Add))?;
    let step = update.operands[1 - update.operands.iter().position(|&side| side == index)?];
    let start = op.operands[position];
    let [first, last, stride] = [start, end, step].map(|bound| values[bound].interval);
    let never_wraps =
        last.max + stride.max <= u64::MAX.into() || first.max < FAR && stride.max <= MAX_STEP;
    let is_invariant = |value: Value| maker(value).is_none() && carried(value).is_none();
    if !(is_invariant(end) && is_invariant(step) && stride.min > 0 && never_wraps)
        || exit.outputs.iter().any(|&output| maker(output).is_some())
    {
        return None;
    }

    let results: Vec<Value> = body.params.iter().map(|&param| values.twin(param)).collect();
    let outcomes = exit
        .outputs
        .iter()
        .map(|&output| carried(output).map_or(output, |at| results[at]))
        .collect();
    // `index` becomes the counter. It is also carried, in case its last value is used.
    body.params[position] = values.twin(index);
    body.params.insert(0, index);
    let operands = [&[start, end, step], &op.operands[..]].concat();
    Some((
        Op { blocks: vec![body], ..Op::new(OpKind::For(label), operands, results, op.at) },
        outcomes,
    ))
}
