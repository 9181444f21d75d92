//! Rotates the tiles of a row that starts off 16 bytes, so that its vectors are aligned.
//!
//! The few elements before the first boundary go to the end of the tile. Nothing can tell, if:
//!
//! 1. the tiles come from loads, and go to stores, of one contiguous row each;
//! 2. between those are only element-wise operations, and reductions of the whole tile whose order is free;
//! 3. no element's number takes part, but to say where a row starts and ends;
//! 4. all of that is in one block.
//!
//! The kernel compares the rows' starts. Where they differ it does not rotate.

use crate::codegen_plan::Selector;
use crate::ir::*;
use crate::layout::VECTOR_BYTES;
use crate::plan::{Plan, Vectors};

pub(crate) fn rotate_rows(kernel: &mut Kernel, plan: &Plan) {
    let mut is_of_row = |op: &Op| op.access().is_some_and(|access| is_row(access.shape));
    if plan.vectors == Vectors::None || !kernel.body.any(&mut is_of_row) {
        return;
    }
    kernel.body.number_ops();
    let selector = Selector::new(kernel, plan, WarpRole::Consumer, &kernel.body);
    let (mut groups, mut blocks) = (OpMap::default(), vec![&kernel.body]);
    while let Some(block) = blocks.pop() {
        let inner = block.ops.iter().filter(|op| !matches!(op.kind, OpKind::Strips { .. }));
        blocks.extend(inner.flat_map(|op| &op.blocks));
        if block.ops.iter().any(&mut is_of_row) {
            for group in groups_of(block, &selector) {
                groups.insert(group[0], group);
            }
        }
    }
    let (values, arguments) = (&mut kernel.values, &kernel.arguments);
    kernel.body.walk_blocks_mut(&mut |block| {
        let own: Vec<Vec<OpId>> = block.ops.iter().filter_map(|op| groups.remove(op.id?)).collect();
        own.iter().for_each(|group| rotate(&mut block.ops, group, values, arguments));
    });
}

/// Whether it has one long side.
fn is_row(shape: Shape) -> bool {
    shape.bits() > 0 && (0..shape.rank()).any(|axis| shape.side_bits(axis) == shape.bits())
}

/// The accesses of each set of tiles that can be rotated together.
fn groups_of(block: &Block, selector: &Selector) -> Vec<Vec<OpId>> {
    // Operations are joined by the tiles that pass between them. Set 0 has all that must stay.
    let (mut parents, mut makers) = (Vec::from_iter(0..=block.ops.len()), ValueMap::default());
    let is_ordered = |value: &Value| !selector.is_repetition(*value);
    for (op, node) in block.ops.iter().zip(1..) {
        let mut meet = |value: Value| {
            if is_ordered(&value) {
                join(&mut parents, node, makers.get(value).copied().unwrap_or(0));
            }
        };
        let is_blind = is_blind_to_order(op, selector);
        match op.kind {
            OpKind::Memory(_) if is_blind => meet(op.value()),
            _ => op.each_use(&mut meet),
        }
        if !is_blind {
            join(&mut parents, node, 0);
        }
        op.results.iter().for_each(|&result| _ = makers.insert(result, node));
    }
    for &output in block.outputs.iter().filter(|output| is_ordered(output)) {
        join(&mut parents, makers.get(output).copied().unwrap_or(0), 0);
    }

    let mut groups = vec![Vec::new(); parents.len()];
    for (op, node) in block.ops.iter().zip(1..).filter(|(op, _)| op.access().is_some()) {
        groups[find(&mut parents, node)].push(op);
    }
    let can_differ = |op: &&Op| {
        let rotation = op.access().and_then(|access| selector.rotation(op, access));
        rotation.is_some_and(|(_, rotation)| rotation.otherwise.is_some())
    };
    groups.drain(..1);
    groups.retain(|group| {
        (1..=MAX_ACCESSES).contains(&group.len())
            && (group.iter().all(|op| start(op) == start(group[0])) || group.iter().all(can_differ))
    });
    let ids = |group: Vec<&Op>| group.into_iter().map(Op::id).collect();
    groups.into_iter().take(MAX_GROUPS).map(ids).collect()
}

/// No more are rotated in one block, or together, so that the pass stays linear.
const MAX_GROUPS: usize = 32;
const MAX_ACCESSES: usize = 32;

fn find(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        (parents[node], node) = (parents[parents[node]], parents[node]);
    }
    node
}

fn join(parents: &mut [usize], a: usize, b: usize) {
    let (a, b) = (find(parents, a), find(parents, b));
    parents[a.max(b)] = a.min(b);
}

/// Whether rotating all the tiles of `op` alike changes nothing else.
fn is_blind_to_order(op: &Op, selector: &Selector) -> bool {
    let ty = |value: Value| selector.kernel.values.ty(value);
    match &op.kind {
        OpKind::Memory(access) => is_row(access.shape) && selector.rotation(op, access).is_some(),
        OpKind::Reduce { .. } => op.combiner().is_some_and(|combiner| {
            // A sum's rounding would follow its row's address, which only `fast_math` allows.
            let rounds = matches!(combiner, ElementOp::Add | ElementOp::Mul)
                && ty(op.result()).element.is_float();
            (combiner.is_commutative() && ty(op.result()).shape.bits() == 0)
                && (!rounds || selector.kernel.options.fast_math)
        }),
        OpKind::Map(_) | OpKind::Cast | OpKind::BitCast | OpKind::Convert { .. } => true,
        kind if kind.is_view() => {
            let [from, to] = [op.source(), op.result()].map(|value| ty(value).shape);
            is_row(to) && from.bits() == to.bits()
        }
        _ => false,
    }
}

/// The argument of an access, and where in that its row starts.
fn start(access: &Op) -> (Option<usize>, Value) {
    (access.argument(), access.memory().base)
}

/// Rotates the accesses of `group`, unless some row's start is not known before the first of them.
fn rotate(ops: &mut Vec<Op>, group: &[OpId], values: &mut Values, arguments: &[Argument]) {
    let is_member = |op: &Op| op.id.is_some_and(|id| group.contains(&id));
    let Some(first) = ops.iter().position(is_member) else { return };
    let mut starts = Vec::new();
    for op in ops.iter().filter(|op| is_member(op)) {
        let start = (op.argument().expect("it is an access"), op.memory().base);
        if !starts.contains(&start) {
            starts.push(start);
        }
    }

    let (mut wanted, mut is_early) = (ValueMap::default(), vec![false; ops.len() - first]);
    starts.iter().for_each(|&(_, base)| _ = wanted.insert(base, ()));
    for (op, is_early) in ops[first..].iter().zip(&mut is_early).rev() {
        if op.results.iter().any(|&result| wanted.contains(result)) {
            if !op.is_pure() || op.operands.iter().any(|&operand| values.is_tile(operand)) {
                return;
            }
            op.operands.iter().for_each(|&operand| _ = wanted.insert(operand, ()));
            *is_early = true;
        }
    }
    let (at, mut rest, mut is_early) = (ops[first].at, ops.split_off(first), is_early.into_iter());
    ops.extend(rest.extract_if(.., |_| is_early.next() == Some(true)));
    let turn = common_turn(starts, ops, values, arguments, at);
    rest.iter_mut().filter(|op| is_member(op)).for_each(|op| op.rotate(turn));
    ops.extend(rest);
}

/// Appends what gives the turn that aligns every one of `starts`, or 0 if none does.
fn common_turn(
    mut starts: Vec<(usize, Value)>,
    ops: &mut Vec<Op>,
    values: &mut Values,
    arguments: &[Argument],
    at: Location,
) -> Value {
    let mut make = |kind, operands: &[Value], ty| values.append(ops, kind, operands, ty, at);
    let bytes = |argument: usize| arguments[argument].element.bytes();
    // The narrowest elements have the most turns to choose from.
    starts.sort_by_key(|&(argument, _)| bytes(argument));
    let mut turn = make(OpKind::Misalignment(starts[0].0), &[starts[0].1], Type::COUNT);
    for &(argument, base) in &starts[1..] {
        let own = make(OpKind::Misalignment(argument), &[base], Type::COUNT);
        let [zero, last] = [0, VECTOR_BYTES / bytes(argument) - 1]
            .map(|number| make(OpKind::Constant(number.into()), &[], Type::COUNT));
        let given = make(OpKind::Map(ElementOp::And), &[turn, last], Type::COUNT);
        let agrees = make(OpKind::Map(ElementOp::Eq), &[given, own], Type::FLAG);
        turn = make(OpKind::Map(ElementOp::Select), &[agrees, turn, zero], Type::COUNT);
    }
    turn
}
