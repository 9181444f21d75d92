//! Turns a copier's flattened loop back into a nest. What follows from the quotient, such as the
//! bounds and addresses of gathered rows, is then invariant in the inner loop.
//!
//! ```text
//! for i in 0..n { f(i, i / d, i % d) }
//!
//! for first in (0..n).step_by(d) { for r in 0..min(d, n - first) { f(first + r, first / d, r) } }
//! ```
//!
//! The consumers keep the flat loop, in which their dots stay in flight.

use crate::ir::ElementOp::*;
use crate::ir::*;

pub(super) fn unflatten_loops(program: &mut Block, values: &mut Values) {
    program.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            if let Some(divisions) = divisions(&op, values) {
                op = nest(op, &divisions, values, &mut block.ops);
            }
            block.ops.push(op);
        }
    });
}

/// The positions in a loop's body that divide its counter by one invariant, if there are any.
fn divisions(op: &Op, values: &Values) -> Option<Vec<usize>> {
    let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
    let (counter, range, mut makers) = (op.counter(), op.range(), ValueMap::default());
    let counts =
        [range.start, range.step].map(|bound| values[bound].interval.only()) == [Some(0), Some(1)];
    if !counts || !op.results.is_empty() || !body.is_straight() {
        return None;
    }
    body.ops
        .iter()
        .for_each(|op| op.results.iter().for_each(|&result| _ = makers.insert(result, op)));
    let is_counter = |value: Value| {
        let is_narrowed = |cast: &&Op| {
            cast.kind == OpKind::Cast
                && cast.source() == counter
                && values.ty(value).element == Element::U32
                && values[counter].interval.is_within(Interval::of(Element::U32))
        };
        value == counter || makers.get(value).is_some_and(is_narrowed)
    };
    let divisor = |op: &Op| match (&op.kind, &op.operands[..]) {
        (OpKind::Map(Div | Rem), &[number, by]) if is_counter(number) && by != counter => {
            Some(by).filter(|&by| !values.is_tile(by) && !makers.contains(by))
        }
        _ => None,
    };
    let by = body.ops.iter().find_map(divisor)?;
    Some((0..body.ops.len()).filter(|&position| divisor(&body.ops[position]) == Some(by)).collect())
}

/// Gives the outer loop, and appends to `out` what goes before it.
fn nest(mut op: Op, divisions: &[usize], values: &mut Values, out: &mut Vec<Op>) -> Op {
    let (LoopRange { start: zero, end, step: one }, counter, at) =
        (op.range(), op.counter(), op.at);
    let (first, remainder) = (values.twin(counter), values.twin(counter));
    let (body, mut outer) = (&mut op.blocks[0], Vec::new());
    let mut make = |ops: &mut Vec<Op>, kind, operands: &[Value]| {
        values.append(ops, kind, operands, Type::INDEX, at)
    };
    // A divisor of zero is still the body's fault to report.
    let divisor = make(out, OpKind::Cast, &body.ops[divisions[0]].operands[1..]);
    let divisor = make(out, OpKind::Map(Max), &[divisor, one]);
    let quotient = make(&mut outer, OpKind::Map(Div), &[first, divisor]);
    let left = make(&mut outer, OpKind::Map(Sub), &[end, first]);
    op.operands[1] = make(&mut outer, OpKind::Map(Min), &[divisor, left]);

    values[divisor].interval =
        Interval::new(1, values[body.ops[divisions[0]].operands[1]].interval.max.max(1));
    values[op.operands[1]].interval = values[end].interval.union(Interval::exactly(0));

    for &position in divisions {
        let division = &mut body.ops[position];
        division.operands =
            vec![if division.kind == OpKind::Map(Div) { quotient } else { remainder }];
        division.kind = OpKind::Cast;
    }
    body.params = vec![remainder];
    body.ops.insert(0, Op::new(OpKind::Map(Add), vec![first, remainder], vec![counter], at));
    outer.push(op);
    let blocks = vec![Block { params: vec![first], ..Block::of(outer) }];
    Op { blocks, ..Op::new(OpKind::For(values.label()), vec![zero, end, divisor], Vec::new(), at) }
}
