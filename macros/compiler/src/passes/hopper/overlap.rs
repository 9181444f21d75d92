//! Overlaps the maths between two products with the products themselves.
//!
//! A loop of `head; maths; tail` is rotated to `maths; next head; tail`. Both products are then
//! started together, and the next iteration's maths begins as soon as its head is done, under this
//! one's tail. Two warpgroups also take turns at the last of their maths, which keeps them
//! half an iteration apart.

use super::producer::last_reader;
use super::schedule::{Scheduler, Tail, release};
use crate::ir::*;

/// A loop's first product, which needs nothing of the iteration but what it receives.
pub(super) struct Head {
    /// The positions of it and of what leads up to it.
    ops: Vec<usize>,
    tail: Tail,
    /// Likewise for the last product, as far as its shared operands go.
    tail_ops: Vec<usize>,
}

pub(super) fn find_head(scheduler: &Scheduler, body: &Block, tail: Tail) -> Option<Head> {
    let dot = body.ops.iter().position(Op::is_async_dot).filter(|&dot| dot < tail.first_use)?;
    // Nothing may stop a warpgroup, or make it wait for the other, with products under way.
    let can_block = |op: &Op| {
        !op.scratch.is_empty()
            || matches!(
                op.kind,
                OpKind::Barrier | OpKind::Assert(_) | OpKind::Print(_) | OpKind::Fill(_)
            )
    };
    let is_plain = body.ops.iter().filter(|op| op.is_async_dot()).count() == 2
        && tail.dot == body.ops.len() - 1
        && !body.any(&mut |op| can_block(op));
    if !is_plain || !scheduler.has_registers || scheduler.is_promoted(&body.ops[dot]) {
        return None;
    }
    let (ops, tail_ops) = (feeders(scheduler, body, dot), feeders(scheduler, body, tail.dot));
    let is_own =
        |value: &Value| ops.iter().any(|&position| body.ops[position].results.contains(value));
    let varies = |value: &Value| {
        body.params.contains(value) || body.ops.iter().any(|op| op.results.contains(value))
    };
    let is_free = ops.iter().all(|&position| {
        body.ops[position].operands.iter().all(|value| is_own(value) || !varies(value))
    });
    let is_shared_out = body.ops.iter().enumerate().all(|(position, op)| match op.kind {
        OpKind::Receive { ring, .. } => {
            let readers = body.ops.iter().filter(|op| {
                op.any(&mut |op| scheduler.definitions.read_buffers(op).contains(&ring))
            });
            readers.count() == 1
                && [dot, tail.dot].contains(&last_reader(
                    body,
                    position,
                    ring,
                    scheduler.definitions,
                ))
        }
        _ => true,
    });
    let is_apart = !ops.iter().any(|position| tail_ops.contains(position));
    (is_free && is_shared_out && is_apart).then_some(Head { ops, tail, tail_ops })
}

/// The positions of a product and of the receipts, reads and views that lead to it.
fn feeders(scheduler: &Scheduler, body: &Block, dot: usize) -> Vec<usize> {
    let (mut positions, mut wanted) = (vec![dot], body.ops[dot].operands.clone());
    for (position, op) in body.ops[..dot].iter().enumerate().rev() {
        let leads = |&value: &Value| {
            wanted.contains(&value)
                && (matches!(op.kind, OpKind::Receive { .. })
                    || scheduler.definitions.buffer(value).is_some())
        };
        if op.results.iter().any(leads) {
            wanted.extend(&op.operands);
            positions.insert(0, position);
        }
    }
    positions
}

pub(super) fn rotate(scheduler: &mut Scheduler, mut op: Op, head: Head, out: &mut Vec<Op>) {
    let (Head { tail, .. }, at, label) = (&head, op.at, op.label());
    let mut body = std::mem::take(&mut op.blocks[0]);
    let pick = |positions: &[usize]| {
        Block::of(positions.iter().map(|&position| body.ops[position].clone()).collect())
    };
    let (first, mut last) = (Product(pick(&head.ops)), Product(pick(&head.tail_ops)));
    let tail_slots: Vec<(BufferId, Value)> = last.receipts().collect();
    let mut tail_receipts: Vec<Op> =
        last.0.ops.extract_if(.., |op| matches!(op.kind, OpKind::Receive { .. })).collect();
    let (scores, sums) = (first.result(), body.params[1 + tail.carried]);
    let [start, end, step] = [0, 1, 2].map(|bound| op.operands[bound]);
    let wait = |pending, tile| Op::new(OpKind::AwaitDots(pending), vec![tile], Vec::new(), at);
    let test = |values: &mut Values, ops: &mut Vec<Op>, test, operands: [Value; 2]| {
        values.append(ops, OpKind::Map(test), &operands, Type::FLAG, at)
    };

    // Before the loop: the first head, if there is an iteration.
    let opening = first.copy(scheduler.values);
    let mut arm = Block { outputs: vec![opening.result()], ..opening.0.clone() };
    arm.ops.push(wait(0, opening.result()));
    arm.ops.extend(opening.releases());
    let (runs, started) =
        (test(scheduler.values, out, ElementOp::Lt, [start, end]), scheduler.values.twin(scores));
    let unused = Block { outputs: vec![first.dot().operands[2]], ..Block::default() };
    out.push(Op {
        blocks: vec![arm, unused],
        ..Op::new(OpKind::If, vec![runs], vec![started], at)
    });
    op.operands.push(started);
    op.results.push(scheduler.values.twin(scores));
    body.params.push(scores);

    // The maths, which waits for the last tail only when it needs the sums.
    let mut settle = vec![wait(0, sums)];
    for &(ring, _) in &tail_slots {
        op.operands.push(scheduler.no_slot(out, at));
        op.results.push(scheduler.values.add(Type::SLOT));
        body.params.push(scheduler.last_slot());
        settle.push(release(ring, body.params[body.params.len() - 1], at));
    }
    let turn = |kind| scheduler.has_two_groups.then(|| Op::bare(kind, at));
    let [take, pass] = [OpKind::TakeTurn, OpKind::PassTurn].map(turn);
    tail_receipts.extend(take);
    let (mut ops, receipts_at) = (Vec::new(), place_of_receipts(&body.ops[..tail.first_use]));
    for (position, inner) in std::mem::take(&mut body.ops).into_iter().enumerate() {
        if position == receipts_at {
            ops.append(&mut tail_receipts);
        }
        if position == tail.first_use {
            ops.append(&mut settle);
        }
        if !head.ops.contains(&position) && !head.tail_ops.contains(&position) {
            scheduler.op(inner, &mut ops);
        }
    }
    ops.extend(pass);
    let outputs = |head: Value, tail_copy: &Product| -> Vec<Value> {
        let mut outputs = body.outputs.clone();
        outputs[tail.carried] = tail_copy.result();
        outputs.into_iter().chain([head]).chain(tail_slots.iter().map(|&(_, slot)| slot)).collect()
    };

    // The last iteration has no next head.
    let closing = last.copy(scheduler.values);
    let mut arm = Block {
        exit: label.map_or(Exit::Yield, Exit::Break),
        outputs: outputs(scores, &closing),
        ..closing.0.clone()
    };
    arm.ops.push(wait(0, closing.result()));
    arm.ops.extend(tail_slots.iter().map(|&(ring, slot)| release(ring, slot, at)));
    let left = scheduler.values.append(
        &mut ops,
        OpKind::Map(ElementOp::Sub),
        &[end, body.params[0]],
        Type::INDEX,
        at,
    );
    let is_last = test(scheduler.values, &mut ops, ElementOp::Le, [left, step]);
    ops.push(Op {
        blocks: vec![arm, Block::default()],
        ..Op::new(OpKind::If, vec![is_last], Vec::new(), at)
    });

    let next = first.copy(scheduler.values);
    let both = [next.0.ops.clone(), last.0.ops.clone()].concat();
    ops.extend(both.into_iter().chain([wait(1, next.result())]).chain(next.releases()));
    op.blocks[0] = Block { outputs: outputs(next.result(), &last), ops, ..body };
    // Nothing is in flight here, but ptxas cannot tell that the loop only ends by its `break`.
    let settled = wait(0, op.results[tail.carried]);
    out.extend([op, settled]);
}

/// ptxas lifts a wait to the last branch before it, and the receipts' loops are branches. After the
/// first reduction, and the rare path that its result may choose, they leave that under the tail and
/// the rest of the `maths` free to mingle.
fn place_of_receipts(maths: &[Op]) -> usize {
    let Some(reduction) = maths.iter().position(|op| matches!(op.kind, OpKind::Reduce { .. }))
    else {
        return maths.len();
    };
    let is_rare_path = |op: &Op| op.kind == OpKind::Map(ElementOp::RareSelect);
    reduction + maths[reduction..].iter().position(is_rare_path).unwrap_or(0) + 1
}

/// A product, last among the operations that receive and read its operands.
struct Product(Block);

impl Product {
    fn dot(&self) -> &Op {
        &self.0.ops[self.0.ops.len() - 1]
    }

    fn result(&self) -> Value {
        self.dot().results[0]
    }

    fn copy(&self, values: &mut Values) -> Self {
        let mut block = self.0.clone();
        block.refresh(values, &mut ValueMap::default());
        Self(block)
    }

    /// Each ring, and the slot taken from it.
    fn receipts(&self) -> impl Iterator<Item = (BufferId, Value)> {
        self.0.ops.iter().filter_map(|op| match op.kind {
            OpKind::Receive { ring, .. } => Some((ring, op.results[0])),
            _ => None,
        })
    }

    fn releases(&self) -> impl Iterator<Item = Op> {
        self.receipts().map(|(ring, slot)| release(ring, slot, self.dot().at))
    }
}
