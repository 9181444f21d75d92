//! Has a loop that reads a long row, a tile at a time, fetch its next tile into L2.
//!
//! Tiles that large leave room for few programs, and those wait for memory together. Unlike a ring,
//! this takes neither registers nor shared memory, and the row may start anywhere. Where memory is busy
//! already it costs up to a fifth, so each launch says whether it is wanted.

use std::ops::RangeInclusive;

use super::lookahead::Lookahead;
use crate::analysis::{AxisAnalysis, Definitions, Row, downstream};
use crate::ir::*;
use crate::plan::{Plan, Vectors};

/// Smaller tiles leave room for enough programs to hide the latency, and larger ones outlast it.
const BYTES: RangeInclusive<u32> = 4 << 10..=64 << 10;

pub(crate) fn prefetch_rows(kernel: &mut Kernel, plan: &Plan) {
    let has_loop = kernel.body.any(&mut |op| op.is_loop());
    if !has_loop || kernel.options.stages == Some(1) || plan.vectors == Vectors::None {
        return;
    }
    let mut rows = long_rows(kernel, plan);
    let mut body = std::mem::take(&mut kernel.body);
    body.walk_mut(&mut |op| {
        let is_row = |op: &Op| op.results.first().is_some_and(|&tile| rows.contains(tile));
        if !op.is_loop() || !op.body().ops.iter().any(is_row) {
            return;
        }
        let Some(lookahead) = Lookahead::of_loop(op, kernel) else { return };
        let mut fetches = Vec::new();
        for (position, load) in op.body().ops.iter().enumerate() {
            let row = load.results.first().and_then(|&tile| rows.remove(tile));
            if let Some(row) = row.filter(|_| lookahead.can_run(position)) {
                fetches.extend(fetch(op, position, row, &lookahead, &mut kernel.values));
            }
        }
        op.blocks[0].ops.splice(0..0, fetches.into_iter().flatten());
    });
    kernel.body = body;
}

/// By the tile that each gives.
fn long_rows(kernel: &Kernel, plan: &Plan) -> ValueMap<Row> {
    let (mut loads, mut rows) = (Vec::new(), ValueMap::default());
    kernel.body.walk(&mut |op| {
        // What is the first to leave L2 may leave it before it is read.
        let suits =
            |access: &Access| access.action == Action::Load && access.eviction != Eviction::First;
        if op.access().is_some_and(suits) && BYTES.contains(&kernel.values.ty(op.result()).bytes())
        {
            loads.push(op);
        }
    });
    if loads.is_empty() {
        return rows;
    }
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let axis_info = AxisAnalysis::new(kernel, &plan.needs);
    // What every program reads is in L2 already, unless there is only one.
    let own = downstream(kernel, |op| matches!(op.kind, OpKind::ProgramId(_)));
    loads.retain(|load| own.is_empty() || own.contains(load.memory().base));
    for load in loads {
        if let Some(row) = Row::of(load, &definitions, &axis_info) {
            rows.insert(load.result(), row);
        }
    }
    rows
}

/// What fetches the next iteration's tile of the load at `position`, if its place moves and takes no
/// other load to find.
fn fetch(
    repeater: &Op,
    position: usize,
    Row { mask, inside }: Row,
    lookahead: &Lookahead,
    values: &mut Values,
) -> Option<Vec<Op>> {
    let (load, mut ops) = (&repeater.body().ops[position], Vec::new());
    let (&Access { argument, eviction, shape, .. }, at) = (load.access()?, load.at);
    let [none, mut length] = [0, 1 << shape.bits()]
        .map(|count| values.append(&mut ops, OpKind::Constant(count), &[], Type::COUNT, at));
    let lead = values.append(&mut ops, OpKind::Constant(1), &[], Type::INDEX, at);
    let mut next = lookahead.iteration(ops, repeater.counter(), lead, values);
    let base = lookahead.value(load.memory().base, &mut next, values);
    let mut tests = lookahead.conditions(position, &mut next, values);
    for span in [mask, inside] {
        tests.extend(span.conditions.iter().map(|&each| lookahead.value(each, &mut next, values)));
        let mut apply = |map: ElementOp, bound: Value, other: Value| {
            let both = [lookahead.value(bound, &mut next, values), other];
            let ty = Type::scalar(map.result(Type::COUNT.element));
            values.append(&mut next.ops, OpKind::Map(map), &both, ty, at)
        };
        // A tile that starts before its row is rare, and is left out.
        tests.extend(span.starts.iter().map(|&start| apply(ElementOp::Le, start, none)));
        length = span.ends.iter().fold(length, |least, &end| apply(ElementOp::Min, end, least));
    }
    for test in tests.into_iter().chain([next.exists]) {
        let (select, choice) = (OpKind::Map(ElementOp::Select), [test, length, none]);
        length = values.append(&mut next.ops, select, &choice, Type::COUNT, at);
    }
    let is_cheap = |op: &Op| op.is_pure() && !values.is_tile(op.result());
    if base == load.memory().base || !next.ops.iter().all(is_cheap) {
        return None;
    }
    let kind = OpKind::PrefetchRow { argument, eviction };
    next.ops.push(Op::new(kind, vec![base, length], Vec::new(), at));
    Some(next.ops)
}
