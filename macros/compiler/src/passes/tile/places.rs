//! Lowers places to addresses and masks. Bounds are tested on each axis, before its stride.

use super::indices::{Indices, Parts};
use super::range_checks::hoist_range_checks;
use super::rewriter::{Counter, Rewriter, rewrite};
use crate::analysis::AxisAnalysis;
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::mask_of;
use crate::passes::{tidy, tma_remark};

pub(crate) fn lower_places(kernel: &mut Kernel) {
    kernel.body.number_ops();
    lower_with_boxes(kernel, OpMap::default());
}

/// A place that TMA can move.
pub(super) struct TmaBox {
    pub(super) axes: BoxAxes,
    /// The axis on which the end of a slice may cut it short.
    pub(super) clipped: Option<usize>,
    /// Whether the threads load it all the same, and TMA only fetches it into L2.
    pub(super) is_upcoming: bool,
}

/// The places among `boxes` become operations of TMA.
pub(super) fn lower_with_boxes(kernel: &mut Kernel, mut boxes: OpMap<TmaBox>) {
    mark_injective(kernel);
    mark_additions(kernel);
    let kinds: Vec<ArgumentKind> = kernel.arguments.iter().map(|argument| argument.kind).collect();
    let (mut indices, mut refusals) = (Indices::default(), Vec::new());
    rewrite(kernel, &mut |r, op| match (&op.kind, &op.operands[..]) {
        (OpKind::Place(access, _), _) => {
            match boxes.remove(op.id()).map(|found| lower_box(r, &indices, &op, access, found)) {
                Some(Ok(upcoming @ Op { kind: OpKind::Upcoming { .. }, .. })) => r.keep(upcoming),
                Some(Ok(boxed)) => return r.keep(boxed),
                Some(Err(reason)) => refusals.push((op.clone(), reason)),
                None => {}
            }
            let lowered = lower(r, &indices, &op, *access, kinds[access.argument]);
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
    for (op, reason) in refusals {
        kernel.remarks.push(tma_remark(kernel, &op, reason));
    }
    tidy(kernel);
    if hoist_range_checks(kernel) {
        rewrite(kernel, &mut |r, op| r.keep(op));
        tidy(kernel);
    }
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
    let (mut base, mut terms, mut row_tests) = (zero, Vec::new(), Vec::new());
    for (axis, Index { position, start, len, bounds }) in axes.into_iter().enumerate() {
        let (parts, rows) = (indices.parts(r, position), r.unbroadcast(position));
        if bounds == Bounds::Clip && parts.wide.is_some() && rows != position {
            row_tests.push(r.map(Lt, &[rows, len]));
        } else if bounds != Bounds::Proven {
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
        let innermost = r.counters.last().filter(|counter| sweeps(r, parts, start, counter));
        access.sweeps = access.sweeps.or(innermost.map(|counter| counter.label));
        let first = r.map(Add, &[parts.base, start]);
        let first = r.map(Mul, &[first, stride]);
        base = r.map(Add, &[base, first]);
        let narrow = parts.narrow.map(|narrow| r.cast(narrow, Element::U64));
        for further in parts.wide.map(|wide| r.unbroadcast(wide)).into_iter().chain(narrow) {
            terms.push(r.map(Mul, &[further, stride]));
        }
    }
    let offset = join_by_shape(r, Add, terms, access.shape);
    if let Some(rows) = join_by_shape(r, And, row_tests, access.shape) {
        mask = r.map(And, &[mask, rows]);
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

/// `terms` joined by `op`, and broadcast to `shape`. Those of one shape are joined first, so that a
/// gathered row has one offset and one mask, however many axes it is indexed on.
fn join_by_shape(
    r: &mut Rewriter,
    op: ElementOp,
    terms: Vec<Value>,
    shape: Shape,
) -> Option<Value> {
    let mut groups: Vec<Value> = Vec::new();
    for term in terms {
        match groups.iter().position(|&group| r.ty(group) == r.ty(term)) {
            Some(same) => groups[same] = r.map(op, &[groups[same], term]),
            None => groups.push(term),
        }
    }
    groups.into_iter().fold(None, |total, group| {
        let group = r.broadcast(group, shape);
        Some(total.map_or(group, |total| r.map(op, &[total, group])))
    })
}

/// A box whose positions are known to step by 1, if they start at a scalar.
fn lower_box(
    r: &mut Rewriter,
    indices: &Indices,
    op: &Op,
    access: &Access,
    TmaBox { axes, clipped, is_upcoming }: TmaBox,
) -> Result<Op, &'static str> {
    const SCATTERED: &str = "its indices do not step by 1 from a scalar; use `tile`";
    let (mut operands, mut room, mut positions) = (Vec::new(), None, Vec::new());
    let mut whole = access.whole;
    for (axis, (index, bits)) in op.place().0.into_iter().zip(&axes).enumerate() {
        let parts = indices.parts(r, index.position);
        let offsets = parts.narrow.map_or(Interval::exactly(0), |narrow| r.interval(narrow));
        if parts.wide.is_some() || offsets != Interval::new(0, (1 << bits.len()) - 1) {
            return Err(SCATTERED);
        }
        operands.push(r.map(Add, &[parts.base, index.start]));
        if clipped == Some(axis) {
            room = Some(r.map(SaturatingSub, &[index.len, parts.base]));
            // A piece that starts before its slice has no room, though the next may have.
            whole = whole.filter(|_| r.interval(parts.base).max <= i64::MAX.into());
        }
        positions.push((parts, index.start));
    }
    let argument = access.argument;
    if is_upcoming {
        return Ok(Op::new(OpKind::Upcoming { argument, axes }, operands, Vec::new(), op.at));
    }
    operands.extend(room);
    if access.action == Action::Load {
        let load = OpKind::TmaLoad { argument, axes, clipped, whole };
        return Ok(Op::new(load, operands, op.results.clone(), op.at));
    }
    // Two stores by TMA land in any order.
    let adds = access.action != Action::Store;
    let moves_on =
        |counter| positions.iter().any(|&(parts, start)| sweeps(r, parts, start, counter));
    if !adds && !r.counters.iter().all(moves_on) {
        return Err(
            "two iterations may store to the same elements; let the loop's counter move the tile past itself",
        );
    }
    operands.push(op.value());
    Ok(Op::new(OpKind::TmaStore { argument, axes, clipped, adds }, operands, Vec::new(), op.at))
}

/// Whether this axis moves past its whole extent on each iteration of a loop.
fn sweeps(r: &Rewriter, position: Parts, start: Value, counter: &Counter) -> bool {
    let extent = position.narrow.map_or(0, |narrow| r.interval(narrow).max);
    position.wide.is_none()
        && counter.precedes(r, start)
        && stride_of(r, position.base, counter).is_some_and(|stride| extent < stride)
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

fn mark_additions(kernel: &mut Kernel) {
    let (uses, arguments) = (kernel.body.count_uses(&kernel.values), &kernel.arguments);
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::Place(access, _) = &mut op.kind
            && let Action::Atomic { op: Atomic::Add, .. } = access.action
        {
            let element = arguments[access.argument].element;
            access.only_adds =
                uses[op.results[0].index()] == 0 && (element == Element::F32 || element.is_half());
        }
    });
}
