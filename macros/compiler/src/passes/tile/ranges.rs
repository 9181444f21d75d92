//! Narrows a loop's range to the iterations that it does not skip, so that its body runs straight.
//!
//! ```text
//! for i in 0..n { if i * 64 > row { break }; A }      for i in 0..min(n, row / 64 + 1) { A }
//! ```
//!
//! The same goes for a `continue`, and for an `if` around the whole body. The test must come before
//! any effect. It joins invariants and comparisons of an invariant with the counter, or with a sum or
//! a multiple of that which cannot wrap.

use crate::ir::ElementOp::*;
use crate::ir::*;

/// How many `&&`, `||` and `!` deep a test is read.
const MAX_DEPTH: u32 = 4;

/// Returns whether anything changed.
pub(super) fn narrow_ranges(kernel: &mut Kernel) -> bool {
    let (values, mut has_changed) = (&mut kernel.values, false);
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            while narrow(&mut op, values, &mut block.ops).is_some() {
                has_changed = true;
            }
            block.ops.push(op);
        }
    });
    has_changed
}

/// Takes one test out of the loop `op`, and appends what makes its new range to `out`.
fn narrow(op: &mut Op, values: &mut Values, out: &mut Vec<Op>) -> Option<()> {
    let OpKind::For(label) = op.kind else { return None };
    let body = op.body();
    let position = body.ops.iter().position(|op| !op.is_pure())?;
    let branch = Some(&body.ops[position]).filter(|op| op.kind == OpKind::If)?;
    let is_last = position + 1 == body.ops.len() && body.exit == Exit::Yield;
    let skips = |arm: &Block| match arm.exit {
        _ if !arm.ops.is_empty() => false,
        Exit::Break(to) | Exit::Continue(to) => to == label && arm.outputs == op.carried().1,
        Exit::Yield => {
            let chosen = |output: &Value| branch.results.iter().position(|result| result == output);
            let outputs = body.outputs.iter().map(|x| chosen(x).map_or(x, |at| &arm.outputs[at]));
            is_last && outputs.eq(op.carried().1)
        }
        Exit::Return => false,
    };
    let skipping = branch.blocks.iter().position(skips)?;
    let Part { mut ops, range, starts_later } =
        Part::of(op, branch.condition(), skipping == 1, values)?;
    if branch.blocks[1 - skipping].exit != Exit::Yield
        || starts_later && branch.blocks[skipping].exit == Exit::Break(label)
    {
        return None;
    }
    out.append(&mut ops);
    op.set_range(range);

    let (body, mut replacements) = (&mut op.blocks[0], ValueMap::default());
    let mut branch = body.ops.remove(position);
    let taken = branch.blocks.remove(1 - skipping);
    for (&result, &output) in branch.results.iter().zip(&taken.outputs) {
        replacements.insert(result, output);
    }
    body.ops.splice(position..position, taken.ops);
    body.substitute(&replacements);
    Some(())
}

/// Consecutive iterations of a loop.
pub(super) struct Part {
    /// These make its bounds.
    pub(super) ops: Vec<Op>,
    pub(super) range: LoopRange,
    /// Whether it may start after the loop does.
    pub(super) starts_later: bool,
}

impl Part {
    /// The iterations of the loop `op` in which `condition` is `truth`.
    pub(super) fn of(op: &Op, condition: Value, truth: bool, values: &mut Values) -> Option<Self> {
        let (mut range, mut solver) = (op.range(), Solver { op, values, ops: Vec::new() });
        let [least, limit] = solver.solve(condition, truth, MAX_DEPTH)?;
        if let Some(least) = least {
            let [last, stride] =
                [range.end, range.step].map(|bound| solver.values[bound].interval.max);
            if last + stride > u64::MAX.into() {
                return None;
            }
            let first = solver.map(Min, &[range.end, least]);
            let passed = solver.map(SaturatingSub, &[first, range.start]);
            let steps = solver.map(NextMultipleOf, &[passed, range.step]);
            range.start = solver.map(Add, &[range.start, steps]);
        }
        range.end = limit.map_or(range.end, |limit| solver.map(Min, &[range.end, limit]));
        Some(Self { ops: solver.ops, range, starts_later: least.is_some() })
    }
}

/// The least counter for which a test holds, and the next for which it does not, where it has them.
type Limits = [Option<Value>; 2];

struct Solver<'a> {
    op: &'a Op,
    values: &'a mut Values,
    ops: Vec<Op>,
}

impl<'a> Solver<'a> {
    fn solve(&mut self, condition: Value, truth: bool, depth: u32) -> Option<Limits> {
        let (map, operands) = self.maker(condition).filter(|_| depth > 0)?;
        let (And | Or, &[a, b]) = (map, operands) else {
            return match map {
                Not => self.solve(operands[0], !truth, depth - 1),
                _ => self.compare(condition, truth),
            };
        };
        let Some((_, moving, fixed, _)) = self.with_invariant(condition) else {
            let [[a0, a1], [b0, b1]] =
                [self.solve(a, truth, depth - 1)?, self.solve(b, truth, depth - 1)?];
            let mut join = |map, a: Option<Value>, b: Option<Value>| {
                a.zip(b).map(|(a, b)| self.map(map, &[a, b])).or(a).or(b)
            };
            return ((map == And) == truth).then(|| [join(Max, a0, b0), join(Min, a1, b1)]);
        };
        // Where the invariant alone decides, the test holds throughout or nowhere.
        let [least, limit] = self.solve(moving, truth, depth - 1)?;
        let holds = (map == And) != truth;
        let (zero, far) = (self.number(0), self.number(u64::MAX));
        let mut unless_decided = |own, decided| {
            let [a, b] = if map == And { [own, decided] } else { [decided, own] };
            self.map(Select, &[fixed, a, b])
        };
        Some(match holds {
            true => [
                least.map(|own| unless_decided(own, zero)),
                limit.map(|own| unless_decided(own, far)),
            ],
            false => [least, Some(unless_decided(limit.unwrap_or(far), zero))],
        })
    }

    fn compare(&mut self, condition: Value, truth: bool) -> Option<Limits> {
        let (test, mut moving, mut limit, is_mirrored) = self.with_invariant(condition)?;
        if self.values.ty(moving) != Type::INDEX || !matches!(test, Lt | Le | Gt | Ge) {
            return None;
        }
        // Should this saturate, the answer is the same: nothing that cannot wrap is that large.
        if matches!(test, Le | Gt) != is_mirrored {
            let one = self.number(1);
            limit = self.map(SaturatingAdd, &[limit, one]);
        }
        while moving != self.op.counter() {
            let can_wrap = self.values[moving].interval.max == u64::MAX.into();
            let (map, inner, by, _) = self.with_invariant(moving).filter(|_| !can_wrap)?;
            limit = match map {
                Add => self.map(SaturatingSub, &[limit, by]),
                Mul if self.values[by].interval.min > 0 => self.map(DivCeil, &[limit, by]),
                _ => return None,
            };
            moving = inner;
        }
        let holds_below = matches!(test, Lt | Le) != is_mirrored;
        Some(if holds_below == truth { [None, Some(limit)] } else { [Some(limit), None] })
    }

    fn maker(&self, value: Value) -> Option<(ElementOp, &'a [Value])> {
        let maker = self.op.body().ops.iter().find(|op| op.results == [value])?;
        if let OpKind::Map(map) = maker.kind { Some((map, &maker.operands)) } else { None }
    }

    /// What makes `value` of one operand that varies and one that does not, and whether that comes first.
    fn with_invariant(&self, value: Value) -> Option<(ElementOp, Value, Value, bool)> {
        let (map, &[a, b]) = self.maker(value)? else { return None };
        match [a, b].map(|operand| self.op.body().defines(operand)) {
            [true, false] => Some((map, a, b, false)),
            [false, true] => Some((map, b, a, true)),
            _ => None,
        }
    }

    fn map(&mut self, map: ElementOp, operands: &[Value]) -> Value {
        self.values.append(&mut self.ops, OpKind::Map(map), operands, Type::INDEX, self.op.at)
    }

    fn number(&mut self, number: u64) -> Value {
        self.values.append(&mut self.ops, OpKind::Constant(number), &[], Type::INDEX, self.op.at)
    }
}
