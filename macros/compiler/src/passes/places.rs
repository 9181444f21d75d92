//! Lowers places to addresses and masks. Bounds are tested on each axis, before its stride.

use super::indices::{self, Indices, Parts};
use super::rewriter::{Rewriter, rewrite};
use crate::analysis::Patterns;
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::mask_of;

pub(super) fn lower_places(kernel: &mut Kernel) {
    mark_injective(kernel);
    let kinds: Vec<ArgumentKind> = kernel.arguments.iter().map(|argument| argument.kind).collect();
    let mut indices = Indices::default();
    rewrite(kernel, &mut |r, op| match (&op.kind, &op.operands[..]) {
        (OpKind::Place(access, bounds), _) => {
            let lowered = lower(r, &indices, &op, *access, bounds, kinds[access.argument]);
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
                r.make(OpKind::Stride { argument, axis }, &[], Type::scalar(Element::U64))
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

/// The innermost loop, if this axis moves past its whole extent on each of its iterations.
fn swept_loop(r: &Rewriter, position: Parts, start: Value) -> Option<Label> {
    let counter = r.counters.last()?;
    let extent = position.narrow.map_or(0, |narrow| r.interval(narrow).max);
    let follows =
        position.base == counter.value && position.wide.is_none() && r.constant(start).is_some();
    (follows && extent < r.interval(counter.step).min.max(1)).then_some(counter.label)
}

/// Finds the places in which every bit of an element's number moves some index in its own way.
fn mark_injective(kernel: &mut Kernel) {
    let patterns = Patterns::new(kernel, &[]);
    let mut verdicts = Vec::new();
    kernel.body.walk(&mut |op| {
        if let OpKind::Place(access, bounds) = &op.kind {
            let told_apart = (0..bounds.len()).fold(0, |told_apart, axis| {
                let position = patterns.of(op.operands[3 * axis]);
                let run = position.run();
                let is_only_run =
                    position.steps.iter().filter(|&&step| step != Some(0)).count() == run.len();
                told_apart | if is_only_run { mask_of(run) } else { 0 }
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
