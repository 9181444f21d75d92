//! Makes a `for` of a `while` that only counts, so that its loads can start early.
//!
//! ```text
//! while i < end { ..; i += step }
//! ```
//!
//! The test may be `<=`. `end` and `step` must be invariant, that test the only way out, and `i` unable to
//! wrap. Where `step` is a power of two, a loop whose `i` would wrap could never end, so that is a fault.

use crate::ir::ElementOp::*;
use crate::ir::*;

/// A counter that starts or ends below this never gets far enough to wrap.
const FAR: i128 = 1 << 62;
const MAX_STEP: i128 = u32::MAX as i128;
const ENDLESS: &str =
    "this loop's counter would wrap, and so never reach its end; count in `usize`";

/// Returns whether anything changed.
pub(super) fn count_loops(kernel: &mut Kernel) -> bool {
    let (values, mut changed) = (&mut kernel.values, false);
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut replacements = ValueMap::default();
        for op in std::mem::take(&mut block.ops) {
            let Some(outcomes) = count(&op, values, &mut block.ops) else {
                block.ops.push(op);
                continue;
            };
            op.results
                .iter()
                .zip(outcomes)
                .for_each(|(&old, new)| _ = replacements.insert(old, new));
            changed = true;
        }
        if changed {
            block.substitute(&replacements);
        }
    });
    changed
}

/// Appends the `for` to `out`, and gives what stands for each result of the loop `op`.
fn count(op: &Op, values: &mut Values, out: &mut Vec<Op>) -> Option<Vec<Value>> {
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
    let (OpKind::Map(test @ (Lt | Le | Gt | Ge)), &[a, b]) =
        (&condition.kind, &condition.operands[..])
    else {
        return None;
    };
    let (index, end) = if matches!(test, Lt | Le) == (leaving == 1) { (a, b) } else { (b, a) };
    let (ty, is_inclusive) = (values.ty(index), matches!(test, Le | Ge) == (leaving == 1));
    let position = carried(index).filter(|_| ty.element.is_int())?;
    let update = maker(body.outputs[position]).filter(|op| op.kind == OpKind::Map(Add))?;
    let step = update.operands[1 - update.operands.iter().position(|&side| side == index)?];
    let start = op.operands[position];
    let [first, last, stride] = [start, end, step].map(|bound| values[bound].interval);
    let (greatest, is_long) = (Interval::of(ty.element).max, ty.element.bytes() == 8);
    let never_wraps = last.max + stride.max - i128::from(!is_inclusive) <= greatest
        || is_long && first.max < FAR && stride.max <= MAX_STEP;
    let wraps_for_ever =
        !is_long && !op.can_be_left() && stride.only().is_some_and(|step| step.count_ones() == 1);
    let is_invariant = |value: Value| maker(value).is_none() && carried(value).is_none();
    if !(is_invariant(end)
        && is_invariant(step)
        && stride.min > 0
        && (never_wraps || wraps_for_ever))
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
    // `index` is still carried, in case its last value is used.
    body.params[position] = values.twin(index);
    let mut range = LoopRange { start, end, step };
    if ty == Type::INDEX && !is_inclusive {
        body.params.insert(0, index);
    } else {
        range = from_zero(range, is_inclusive, !never_wraps, op.at, values, out);
        let (counter, mut ops) = (values.add(Type::INDEX), Vec::new());
        let passed = values.append(&mut ops, OpKind::Cast, &[counter], ty, op.at);
        ops.push(Op::new(OpKind::Map(Add), vec![start, passed], vec![index], op.at));
        body.ops.splice(0..0, ops);
        body.params.insert(0, counter);
    }
    let operands = [&[range.start, range.end, range.step], &op.operands[..]].concat();
    out.push(Op { blocks: vec![body], ..Op::new(OpKind::For(label), operands, results, op.at) });
    Some(outcomes)
}

/// The range of `i - start`, as a `usize`. If `i` `may_wrap`, this asserts that it does not.
fn from_zero(
    LoopRange { start, end, step }: LoopRange,
    is_inclusive: bool,
    may_wrap: bool,
    at: Location,
    values: &mut Values,
    out: &mut Vec<Op>,
) -> LoopRange {
    let ty = values.ty(start);
    let mut make = |kind, operands: &[Value], ty| values.append(out, kind, operands, ty, at);
    let further = make(OpKind::Map(Max), &[start, end], ty);
    let runs = make(OpKind::Map(Le), &[start, end], Type::FLAG);
    let [first, further, step, runs] =
        [start, further, step, runs].map(|value| make(OpKind::Cast, &[value], Type::INDEX));
    let mut distance = make(OpKind::Map(Sub), &[further, first], Type::INDEX);
    if is_inclusive {
        distance = make(OpKind::Map(SaturatingAdd), &[distance, runs], Type::INDEX);
    }
    let zero = make(OpKind::Constant(0), &[], Type::INDEX);
    if may_wrap {
        let greatest = OpKind::constant(Element::U64, Interval::of(ty.element).max);
        let greatest = make(greatest, &[], Type::INDEX);
        let room = make(OpKind::Map(Sub), &[greatest, first], Type::INDEX);
        let travelled = make(OpKind::Map(NextMultipleOf), &[distance, step], Type::INDEX);
        let ends = make(OpKind::Map(Le), &[travelled, room], Type::FLAG);
        out.push(Op::new(
            OpKind::Assert(Fault::Assertion(ENDLESS.into())),
            vec![ends],
            Vec::new(),
            at,
        ));
    }
    LoopRange { start: zero, end: distance, step }
}
