//! Writes out a loop whose body has two stages.
//!
//! ```text
//! for i { heads(i); maths(i); tails(i) }
//!
//! if there is an iteration { heads(0) }
//! for i { maths(i); if it is the last { tails(i); break }; heads(i + 1); tails(i) }
//! ```
//!
//! The maths of one iteration then runs under the tails of the one before, as in FlashAttention-3.

use super::order::Staged;
use super::waits::no_slot;
use crate::analysis::Footprints;
use crate::ir::ElementOp::{Add, Le, Lt, Sub};
use crate::ir::*;
use crate::ptxas;

/// Appends the loop `op` and its prologue to `out`.
pub(super) fn expand(
    mut op: Op,
    staged: &Staged,
    ping_pongs: bool,
    footprints: &Footprints,
    values: &mut Values,
    out: &mut Vec<Op>,
) {
    let (LoopRange { start, end, step }, counter, at) = (op.range(), op.counter(), op.at);
    let label = op.label().expect("a loop has a label");
    let mut body = std::mem::take(&mut op.blocks[0]);
    let pick =
        |nodes: &[usize]| nodes.iter().map(|&node| body.ops[node].clone()).collect::<Vec<_>>();
    let (mut early, mut ops, mut closing) =
        (pick(&staged.early), pick(&staged.maths), pick(&staged.closing));

    ptxas::start_heads_together(&mut early);

    // What the early stage hands on, and what stands for it where there is none.
    let (mut handed, mut absent, mut is_used) = (Vec::new(), Vec::new(), ValueMap::default());
    ops.iter()
        .chain(&closing)
        .for_each(|op| op.each_use(&mut |value| _ = is_used.insert(value, ())));
    body.outputs.iter().for_each(|&output| _ = is_used.insert(output, ()));
    let mut starts = ValueMap::default();
    for op in &early {
        if op.is_dot() {
            starts.insert(op.result(), starts.resolve(op.dot().accumulator));
        }
        match op.kind {
            OpKind::Dot { .. } | OpKind::ConsumerWait(_) if !is_used.contains(op.result()) => {
                continue;
            }
            OpKind::Dot { .. } => absent.push(starts.resolve(op.result())),
            OpKind::ConsumerWait(_) => absent.push(no_slot(values, out, at)),
            _ => continue,
        }
        handed.push(op.result());
    }
    let early = Block { outputs: handed.clone(), ..Block::of(early) };
    let early_at = |values: &mut Values, position: Value| {
        let (mut copy, mut twins) = (early.clone(), ValueMap::default());
        twins.insert(counter, position);
        copy.refresh(values, &mut twins);
        copy
    };

    let runs = values.append(out, OpKind::Map(Lt), &[start, end], Type::FLAG, at);
    let arms = [early_at(values, start), Block { outputs: absent.clone(), ..Block::default() }];
    for &value in handed.iter().filter(|&&value| values.ty(value) == Type::SLOT).collect::<Vec<_>>()
    {
        values[value].interval = Interval::of(Element::I32);
    }
    let first: Vec<Value> = handed.iter().map(|&value| values.twin(value)).collect();
    op.operands.extend(&first);
    op.results.extend(handed.iter().map(|&value| values.twin(value)));
    out.push(branch(runs, arms, first, at));
    body.params.extend(&handed);

    let waits: Vec<Op> =
        closing.extract_if(.., |op| matches!(op.kind, OpKind::ConsumerWait(_))).collect();
    let assertions =
        ops.iter().rposition(|op| op.may_have(Effects::ASSERTS)).map_or(0, |last| last + 1);
    let position = ptxas::position_of_tail_waits(&ops[..staged.late]).max(assertions);
    if ping_pongs {
        let (maths, late) = ops[position..].split_at_mut(staged.late.saturating_sub(position));
        let (factors, count) = ptxas::hasten_factors(maths, late, values, footprints);
        ops.insert(position + count, Op::new(OpKind::PingPongWait, factors, Vec::new(), at));
        ops.push(Op::bare(OpKind::PingPongArrive, at));
    }
    ops.splice(position..position, waits);

    let outputs = [&body.outputs[..], &absent].concat();
    let mut last = Block { exit: Exit::Break(label), outputs, ..Block::of(closing.clone()) };
    last.refresh(values, &mut ValueMap::default());
    let left = values.append(&mut ops, OpKind::Map(Sub), &[end, counter], Type::INDEX, at);
    let is_last = values.append(&mut ops, OpKind::Map(Le), &[left, step], Type::FLAG, at);
    ops.push(branch(is_last, [last, Block::default()], Vec::new(), at));

    let following = values.append(&mut ops, OpKind::Map(Add), &[counter, step], Type::INDEX, at);
    values[following].interval = values[counter].interval;
    let next = early_at(values, following);
    ops.extend(next.ops.into_iter().chain(closing));
    body.outputs.extend(next.outputs);
    op.blocks[0] = Block { ops, ..body };
    out.push(op);
}

fn branch(condition: Value, arms: [Block; 2], results: Vec<Value>, at: Location) -> Op {
    Op { blocks: arms.into(), ..Op::new(OpKind::If, vec![condition], results, at) }
}
