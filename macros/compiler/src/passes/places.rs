//! Lowers places to addresses and masks. Bounds are tested on each axis, before its stride.

use super::indices::{self, Indices, Parts};
use super::rewriter::{Counter, Rewriter, rewrite};
use crate::analysis::Patterns;
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::mask_of;

/// `boxes` has, for each place in the order of a walk, its axes if it should become a `Box`.
pub(super) fn lower_places(kernel: &mut Kernel, boxes: Vec<Option<Vec<Vec<u32>>>>) {
    let mut boxes = boxes.into_iter();
    mark_injective(kernel);
    let kinds: Vec<ArgumentKind> = kernel.arguments.iter().map(|argument| argument.kind).collect();
    let mut indices = Indices::default();
    rewrite(kernel, &mut |r, op| match (&op.kind, &op.operands[..]) {
        (OpKind::Place(access, bounds), _) => {
            let boxed =
                boxes.next().flatten().and_then(|axes| lower_box(r, &indices, &op, access, axes));
            let lowered = boxed.unwrap_or_else(|| {
                lower(r, &indices, &op, *access, bounds, kinds[access.argument])
            });
            r.keep(lowered);
        }
        (&OpKind::Map(test), &[a, b])
            if r.ty(a).element == Element::U64
                && let Some(mask) = indices.compare(r, test, a, b) =>
        {
            let mask = r.broadcast(mask, r.ty(op.results[0]).shape);
            r.replace(op.results[0], mask);
        }
        _ => {
            let result = op.results.first().copied();
            r.keep(op);
            if let Some(result) = result {
                indices.split(r, r.current(result));
            }
        }
    });
}

fn lower(
    r: &mut Rewriter,
    indices: &Indices,
    op: &Op,
    mut access: Access,
    bounds: &[Bounds],
    kind: ArgumentKind,
) -> Op {
    let argument = access.argument;
    let (axes, rest) = op.operands.split_at(3 * bounds.len());
    let (zero, mut inside) = (r.int(Element::U64, 0), r.int(Element::Bool, 1));
    let (mut base, mut offset, mut mask) = (zero, None, rest[0]);
    for (axis, (index, bounds)) in axes.chunks(3).zip(bounds).enumerate() {
        let (position, start, len) = (index[0], index[1], index[2]);
        if *bounds != Bounds::Proven {
            let is_inside = indices.is_inside(r, position, len);
            let conjunction = if *bounds == Bounds::Clip { &mut mask } else { &mut inside };
            *conjunction = r.map(And, &[*conjunction, is_inside]);
        }
        let stride = match kind {
            ArgumentKind::Tensor { .. } => {
                r.make(OpKind::Stride { argument, axis }, &[], Type::INDEX)
            }
            _ => r.int(Element::U64, 1),
        };
        let parts = indices.parts(r, position);
        access.sweeps = access.sweeps.or(swept_loop(r, parts, start));
        let first = r.map(Add, &[parts.base, start]);
        let first = r.map(Mul, &[first, stride]);
        base = r.map(Add, &[base, first]);
        let further = indices::offset(r, parts).map(|further| r.map(Mul, &[further, stride]));
        offset = indices::sum(r, offset, further);
    }
    if access.shape.is_scalar() {
        let unmasked = r.map(Not, &[mask]);
        let is_valid = r.map(Or, &[unmasked, inside]);
        r.keep(Op::new(
            OpKind::Assert(Fault::OutOfBounds(argument)),
            vec![is_valid],
            Vec::new(),
            op.at,
        ));
        inside = r.int(Element::Bool, 1);
    }
    access.is_checked = r.constant(inside) != Some(1) && inside != mask;
    if !access.is_checked {
        inside = r.int(Element::Bool, 1);
    }
    let operands =
        [base, offset.unwrap_or(zero), mask, inside].into_iter().chain(rest[1..].iter().copied());
    let operands = operands.map(|operand| r.unrepeated(operand)).collect();
    Op::new(OpKind::Memory(access), operands, op.results.clone(), op.at)
}

/// A box whose positions are known to step by 1 along `axes`, if they start at a scalar.
fn lower_box(
    r: &mut Rewriter,
    indices: &Indices,
    op: &Op,
    access: &Access,
    axes: Vec<Vec<u32>>,
) -> Option<Op> {
    let mut operands = Vec::new();
    for (index, bits) in op.operands.chunks(3).zip(&axes) {
        let Parts { base, narrow, wide: None } = indices.parts(r, index[0]) else { return None };
        let offsets = narrow.map_or(Interval::exactly(0), |narrow| r.interval(narrow));
        if offsets != Interval::new(0, (1 << bits.len()) - 1) {
            return None;
        }
        operands.push(r.map(Add, &[base, index[1]]));
    }
    operands.extend(op.operands.last().filter(|_| access.action == Action::Store));
    Some(Op::new(
        OpKind::Box { argument: access.argument, axes },
        operands,
        op.results.clone(),
        op.at,
    ))
}

/// The innermost loop, if this axis moves past its whole extent on each of its iterations.
fn swept_loop(r: &Rewriter, position: Parts, start: Value) -> Option<Label> {
    let counter = r.counters.last()?;
    let extent = position.narrow.map_or(0, |narrow| r.interval(narrow).max);
    let is_straight = position.wide.is_none() && counter.precedes(r, start);
    (is_straight && extent < stride_of(r, position.base, counter)?).then_some(counter.label)
}

/// The least by which two iterations' `value`s differ, if it follows the counter.
fn stride_of(r: &Rewriter, value: Value, counter: &Counter) -> Option<i128> {
    if value == counter.value {
        return Some(r.interval(counter.step).min.max(1));
    }
    let expression = r.expression(value)?;
    match (&expression.kind, &expression.operands[..]) {
        (OpKind::Between, &[inner, ..]) => stride_of(r, inner, counter),
        (OpKind::Map(Add | Sub), &[fixed, moving] | &[moving, fixed])
            if counter.precedes(r, fixed) =>
        {
            stride_of(r, moving, counter)
        }
        (OpKind::Map(Mul), &[moving, factor])
            if r.interval(value) != Interval::of(Element::U64) =>
        {
            stride_of(r, moving, counter)?.checked_mul(r.constant(factor)?)
        }
        _ => None,
    }
}

/// Finds the places in which every bit of an element's number moves some index in its own way.
fn mark_injective(kernel: &mut Kernel) {
    let patterns = Patterns::new(kernel, &[]);
    let mut verdicts = Vec::new();
    kernel.body.walk(&mut |op| {
        if let OpKind::Place(access, bounds) = &op.kind {
            let told_apart = (0..bounds.len()).fold(0, |told_apart, axis| {
                told_apart | patterns.of(op.operands[3 * axis]).only_run().map_or(0, mask_of)
            });
            verdicts.push(told_apart.count_ones() == access.shape.bits());
        }
    });
    let mut verdicts = verdicts.into_iter();
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::Place(access, _) = &mut op.kind {
            access.is_injective = verdicts.next() == Some(true);
        }
    });
}
