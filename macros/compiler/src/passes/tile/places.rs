//! Lowers places to addresses and masks. Bounds are tested on each axis, before its stride.

use super::indices::{self, Indices, Parts};
use super::rewriter::{Counter, Rewriter, rewrite};
use crate::analysis::AxisAnalysis;
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::mask_of;
use crate::passes::tidy;

pub(crate) fn lower_places(kernel: &mut Kernel) {
    kernel.body.number_ops();
    lower_with_boxes(kernel, OpMap::default());
}

/// `boxes` has the axes of each place that should become a `TmaLoad` or a `TmaStore`.
pub(super) fn lower_with_boxes(kernel: &mut Kernel, mut boxes: OpMap<BoxAxes>) {
    mark_injective(kernel);
    let kinds: Vec<ArgumentKind> = kernel.arguments.iter().map(|argument| argument.kind).collect();
    let mut indices = Indices::default();
    rewrite(kernel, &mut |r, op| match (&op.kind, &op.operands[..]) {
        (OpKind::Place(access, _), _) => {
            let boxed =
                boxes.remove(op.id()).and_then(|axes| lower_box(r, &indices, &op, access, axes));
            let lowered =
                boxed.unwrap_or_else(|| lower(r, &indices, &op, *access, kinds[access.argument]));
            r.keep(lowered);
        }
        (&OpKind::Map(test), &[a, b])
            if r.ty(a).element == Element::U64
                && let Some(mask) = indices.compare(r, test, a, b) =>
        {
            let mask = r.broadcast(mask, r.ty(op.result()).shape);
            r.replace(op.result(), mask);
        }
        _ => {
            let result = op.results.first().copied();
            r.keep(op);
            if let Some(result) = result {
                indices.split(r, r.current(result));
            }
        }
    });
    tidy(kernel);
}

fn lower(
    r: &mut Rewriter,
    indices: &Indices,
    op: &Op,
    mut access: Access,
    kind: ArgumentKind,
) -> Op {
    let argument = access.argument;
    let (axes, mut mask) = op.place();
    let (zero, mut inside) = (r.int(Element::U64, 0), r.int(Element::Bool, 1));
    let (mut base, mut offset) = (zero, None);
    for (axis, Index { position, start, len, bounds }) in axes.into_iter().enumerate() {
        if bounds != Bounds::Proven {
            let is_inside = indices.is_inside(r, position, len);
            let conjunction = if bounds == Bounds::Clip { &mut mask } else { &mut inside };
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
    let operands = MemoryOperands { base, offset: offset.unwrap_or(zero), mask, inside };
    let operands = operands
        .with_values(op.values())
        .into_iter()
        .map(|operand| r.unrepeated(operand))
        .collect();
    Op::new(OpKind::Memory(access), operands, op.results.clone(), op.at)
}

/// A box whose positions are known to step by 1 along `axes`, if they start at a scalar.
fn lower_box(
    r: &mut Rewriter,
    indices: &Indices,
    op: &Op,
    access: &Access,
    axes: BoxAxes,
) -> Option<Op> {
    let mut operands = Vec::new();
    for (index, bits) in op.place().0.into_iter().zip(&axes) {
        let Parts { base, narrow, wide: None } = indices.parts(r, index.position) else {
            return None;
        };
        let offsets = narrow.map_or(Interval::exactly(0), |narrow| r.interval(narrow));
        if offsets != Interval::new(0, (1 << bits.len()) - 1) {
            return None;
        }
        operands.push(r.map(Add, &[base, index.start]));
    }
    let argument = access.argument;
    let kind = if access.action == Action::Store {
        operands.push(op.value());
        OpKind::TmaStore { argument, axes }
    } else {
        OpKind::TmaLoad { argument, axes }
    };
    Some(Op::new(kind, operands, op.results.clone(), op.at))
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
    let axis_info = AxisAnalysis::new(kernel, &[]);
    let mut injective = OpMap::default();
    kernel.body.walk(&mut |op| {
        if let OpKind::Place(access, _) = &op.kind {
            let told_apart = op.place().0.iter().fold(0, |told_apart, index| {
                told_apart | axis_info.of(index.position).only_run().map_or(0, mask_of)
            });
            if told_apart.count_ones() == access.shape.bits() {
                injective.insert(op.id(), ());
            }
        }
    });
    kernel.body.walk_mut(&mut |op| {
        let is_injective = injective.contains(op.id());
        if let OpKind::Place(access, _) = &mut op.kind {
            access.is_injective = is_injective;
        }
    });
}
