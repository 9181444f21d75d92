//! Adds the offsets of an `i32` position in 64 bits, so that neighbours are known to be neighbours.
//!
//! ```text
//! at((start + arange) as u64), within len      at(start as u64 + arange), within min(len, 2³¹)
//! ```
//!
//! They differ only where the sum wraps. The first is then negative and the second at least 2³¹, so
//! both are outside.

use super::indices::NARROW;
use super::rewriter::{Rewriter, rewrite};
use crate::ir::*;

/// How many sums and views deep a position is read.
const MAX_DEPTH: u32 = 8;

/// Returns whether anything changed.
pub(super) fn widen_positions(kernel: &mut Kernel) -> bool {
    let (values, mut has_changed) = (&kernel.values, false);
    let may_wrap = |op: &Op| {
        op.kind == OpKind::Map(ElementOp::Add)
            && values.is_tile(op.result())
            && values[op.result()].interval == Interval::of(Element::I32)
    };
    if !kernel.body.any(&mut |op| may_wrap(op)) {
        return false;
    }
    rewrite(kernel, &mut |r, mut op| {
        let indices = if let OpKind::Place(..) = op.kind { op.place().0 } else { Vec::new() };
        for (axis, index) in indices.into_iter().enumerate() {
            if index.bounds != Bounds::Proven
                && let Some(position) = widened(r, index.position)
            {
                let len = r.map_int(ElementOp::Min, index.len, 1 << 31);
                op.set_index(axis, Index { position, len, ..index });
                has_changed = true;
            }
        }
        r.keep(op);
    });
    has_changed
}

fn widened(r: &mut Rewriter, position: Value) -> Option<Value> {
    let expression = r.expression(position).filter(|_| r.values.is_tile(position))?;
    let source = *expression.operands.first()?;
    if expression.kind.is_view() {
        return widened(r, source)
            .map(|inner| r.make(expression.kind.clone(), &[inner], expression.ty));
    }
    if (&expression.kind, r.ty(source).element) != (&OpKind::Cast, Element::I32)
        || r.interval(source) != Interval::of(Element::I32)
    {
        return None;
    }
    let [Some(rest), Some(offsets)] = terms(r, source, MAX_DEPTH) else { return None };
    if !r.interval(offsets).is_within(NARROW) {
        return None;
    }
    let wide = [rest, offsets].map(|term| r.cast(term, Element::U64));
    Some(r.map(ElementOp::Add, &wide))
}

/// `value` as a sum of two, the second of which has all its tiles of small offsets.
fn terms(r: &mut Rewriter, value: Value, depth: u32) -> [Option<Value>; 2] {
    let is_tile = r.values.is_tile(value);
    match r.expression(value).filter(|_| is_tile && depth > 0) {
        _ if is_tile && r.interval(value).is_within(NARROW) => [None, Some(value)],
        Some(sum) if sum.kind == OpKind::Map(ElementOp::Add) => {
            let [a, b] = [0, 1].map(|side| terms(r, sum.operands[side], depth - 1));
            [0, 1].map(|at| match (a[at], b[at]) {
                (Some(a), Some(b)) => Some(r.map(ElementOp::Add, &[a, b])),
                (a, b) => a.or(b),
            })
        }
        Some(view) if view.kind.is_view() => terms(r, view.operands[0], depth - 1).map(|term| {
            let term = term?;
            Some(if r.values.is_tile(term) {
                r.make(view.kind.clone(), &[term], view.ty)
            } else {
                term
            })
        }),
        _ => [Some(value), None],
    }
}
