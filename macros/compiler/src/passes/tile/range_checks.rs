//! Makes a loop's checks of scalar indices once, before it, for its last iteration.
//!
//! 1. The loop runs to its end, and all that could be seen of it is those checks, so that nothing
//!    shows in which iteration one failed.
//! 2. Each holds for every iteration if it holds for the last: it bounds from above a number that
//!    never falls as the counter rises.

use crate::ir::ElementOp::*;
use crate::ir::*;

/// Returns whether anything changed.
pub(super) fn hoist_range_checks(kernel: &mut Kernel) -> bool {
    let (values, mut changed) = (&mut kernel.values, false);
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            if let Some(checks) = checks(&op, values) {
                hoist(&mut op, &checks, values, &mut block.ops);
                changed = true;
            }
            block.ops.push(op);
        }
    });
    changed
}

/// If the loop meets the rules: which operations of its body are checks, or compute for one.
fn checks(the_loop: &Op, values: &Values) -> Option<Vec<bool>> {
    let (OpKind::For(_), [body]) = (&the_loop.kind, &the_loop.blocks[..]) else { return None };
    let is_check = |op: &Op| {
        matches!(op.kind, OpKind::Assert(Fault::OutOfBounds(_))) && !values.is_tile(op.condition())
    };
    if !body.ops.iter().any(is_check)
        || !body.is_straight()
        || body.ops.iter().any(|op| !is_check(op) && op.any(&mut |op| op.is_observable()))
    {
        return None;
    }
    let mut makers = ValueMap::default();
    for (position, op) in body.ops.iter().enumerate() {
        op.results.iter().for_each(|&result| _ = makers.insert(result, position));
    }
    let mut survey =
        Survey { body, values, makers, is_needed: body.ops.iter().map(is_check).collect() };
    let mut conditions = body.ops.iter().filter(|op| is_check(op)).map(Op::condition);
    conditions.all(|condition| survey.is_upper_bound(condition)).then_some(survey.is_needed)
}

struct Survey<'a> {
    body: &'a Block,
    values: &'a Values,
    makers: ValueMap<usize>,
    is_needed: Vec<bool>,
}

impl Survey<'_> {
    fn is_invariant(&self, value: Value) -> bool {
        !self.makers.contains(value) && !self.body.params.contains(&value)
    }

    /// The operation that makes `value` of two others, which is then needed.
    fn visit(&mut self, value: Value) -> Option<(ElementOp, Value, Value)> {
        let position = *self.makers.get(value)?;
        self.is_needed[position] = true;
        match (&self.body.ops[position].kind, &self.body.ops[position].operands[..]) {
            (&OpKind::Map(op), &[a, b]) => Some((op, a, b)),
            _ => None,
        }
    }

    fn is_upper_bound(&mut self, condition: Value) -> bool {
        match self.visit(condition) {
            Some((And, a, b)) => self.is_upper_bound(a) && self.is_upper_bound(b),
            Some((Lt | Le, index, bound)) => self.is_invariant(bound) && self.never_falls(index),
            _ => self.is_invariant(condition),
        }
    }

    fn never_falls(&mut self, index: Value) -> bool {
        match self.visit(index) {
            Some((Shr | Div, a, b)) => self.is_invariant(b) && self.never_falls(a),
            Some((op @ (Add | Mul), a, b)) => {
                let terms = [a, b].map(|term| self.values[term].interval);
                let all = Interval::of(Element::U64);
                Interval::apply(op, &terms, Element::U64).is_some_and(|exact| exact.is_within(all))
                    && self.never_falls(a)
                    && self.never_falls(b)
            }
            _ => {
                self.values.ty(index) == Type::INDEX
                    && (index == self.body.params[0] || self.is_invariant(index))
            }
        }
    }
}

/// Appends to `out` the checks of the loop's last iteration, and takes them from its body.
fn hoist(the_loop: &mut Op, checks: &[bool], values: &mut Values, out: &mut Vec<Op>) {
    let (LoopRange { start, end, step }, at) = (the_loop.range(), the_loop.at);
    let is_empty = values.append(out, OpKind::Map(Ge), &[start, end], Type::FLAG, at);
    let one = values.append(out, OpKind::Constant(1), &[], Type::INDEX, at);
    let mut map = |op, a, b| values.append(out, OpKind::Map(op), &[a, b], Type::INDEX, at);
    let greatest = map(Sub, end, one);
    let span = map(Sub, greatest, start);
    let excess = map(Rem, span, step);
    let last = map(Sub, greatest, excess);

    let mut twins = ValueMap::default();
    twins.insert(the_loop.counter(), last);
    let ops = &mut the_loop.blocks[0].ops;
    for (mut op, _) in ops.iter().cloned().zip(checks).filter(|(_, is_needed)| **is_needed) {
        twins.resolve_all(&mut op.operands);
        if let [result] = op.results[..] {
            op.results = vec![values.add(values.ty(result))];
            twins.insert(result, op.result());
        } else {
            let either = [is_empty, op.condition()];
            op.operands = vec![values.append(out, OpKind::Map(Or), &either, Type::FLAG, op.at)];
        }
        out.push(op);
    }
    ops.retain(|op| !matches!(op.kind, OpKind::Assert(_)));
}
