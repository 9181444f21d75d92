//! Overlaps the maths between two dots with the dots themselves, as FlashAttention-3 does.
//!
//! A loop of `head; maths; tail` is rotated to `maths; next head; tail`. Both dots are then started
//! together, and the next iteration's maths begins as soon as its head is done, under this one's
//! tail. Two warpgroups also ping-pong at the last of their maths, which keeps them half an
//! iteration apart. Beside what [any tail](super::wgmma) needs:
//!
//! 1. the body has two `wgmma`s, of which the tail is its last operation;
//! 2. nothing in it stops a warpgroup, or makes it wait for the other;
//! 3. the registers hold both dots at once;
//! 4. the head needs nothing of the iteration but its slots of TMA rings;
//! 5. each such slot is read by one of the dots, and by nothing else.

use super::wgmma::{Scheduler, Tail, release};
use crate::ir::*;
use crate::ptxas;

/// A loop's first dot, which needs nothing of the iteration but the slots that it waits for.
pub(super) struct Head {
    /// The positions of it and of what leads up to it.
    ops: Vec<usize>,
    tail: Tail,
    /// Likewise for the last dot, as far as its shared operands go.
    tail_ops: Vec<usize>,
}

pub(super) fn find_head(scheduler: &Scheduler, body: &Block, tail: Tail) -> Option<Head> {
    let dot = body.ops.iter().position(Op::is_wgmma).filter(|&dot| dot < tail.first_use)?;
    let blocking = Effects::BARRIER | Effects::ASSERTS | Effects::PRINTS | Effects::WRITES_SHARED;
    let can_block = |op: &Op| !op.scratch.is_empty() || op.effects().any_of(blocking);
    let is_plain = body.ops.iter().filter(|op| op.is_wgmma()).count() == 2
        && tail.dot == body.ops.len() - 1
        && !body.any(&mut |op| can_block(op));
    if !is_plain || !scheduler.occupancy.can_overlap || scheduler.is_promoted(&body.ops[dot]) {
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
        OpKind::ConsumerWait(ring) => {
            body.ops.iter().filter(|op| op.reads(ring, scheduler.values)).count() == 1
                && [dot, tail.dot].contains(&body.last_reader(position, ring, scheduler.values))
        }
        _ => true,
    });
    let is_apart = !ops.iter().any(|position| tail_ops.contains(position));
    (is_free && is_shared_out && is_apart).then_some(Head { ops, tail, tail_ops })
}

/// The positions of a dot and of the waits, shared tiles and views that lead to it.
fn feeders(scheduler: &Scheduler, body: &Block, dot: usize) -> Vec<usize> {
    let (mut positions, mut wanted) = (vec![dot], body.ops[dot].operands.clone());
    for (position, op) in body.ops[..dot].iter().enumerate().rev() {
        let leads = |&value: &Value| {
            wanted.contains(&value)
                && (matches!(op.kind, OpKind::ConsumerWait(_))
                    || scheduler.values.buffer(value).is_some())
        };
        if op.results.iter().any(leads) {
            wanted.extend(&op.operands);
            positions.insert(0, position);
        }
    }
    positions
}

pub(super) fn rotate(scheduler: &mut Scheduler, mut op: Op, head: Head, out: &mut Vec<Op>) {
    let (Head { tail, .. }, at, label) = (&head, op.at, op.label().expect("a loop has a label"));
    let mut body = std::mem::take(&mut op.blocks[0]);
    let pick = |positions: &[usize]| {
        Block::of(positions.iter().map(|&position| body.ops[position].clone()).collect())
    };
    let (first, mut last) = (FedDot(pick(&head.ops)), FedDot(pick(&head.tail_ops)));
    let tail_slots: Vec<(BufferId, Value)> = last.slot_waits().collect();
    let mut tail_waits: Vec<Op> =
        last.0.ops.extract_if(.., |op| matches!(op.kind, OpKind::ConsumerWait(_))).collect();
    let counter = body.params[0];
    let (scores, accumulator) = (first.result(), body.params[1 + tail.carried]);
    let LoopRange { start, end, step } = op.range();
    scheduler.carry_in_flight(accumulator, op.results[tail.carried]);
    let wait = |pending, tile| Op::new(OpKind::WgmmaWait(pending), vec![tile], Vec::new(), at);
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
    let unused = Block { outputs: vec![first.op().dot().accumulator], ..Block::default() };
    out.push(Op {
        blocks: vec![arm, unused],
        ..Op::new(OpKind::If, vec![runs], vec![started], at)
    });
    op.operands.push(started);
    op.results.push(scheduler.values.twin(scores));
    body.params.push(scores);

    // The maths, which waits for the last tail only when it needs the accumulator.
    let mut settle = vec![wait(0, accumulator)];
    for &(ring, _) in &tail_slots {
        op.operands.push(scheduler.no_slot(out, at));
        op.results.push(scheduler.values.add(Type::SLOT));
        body.params.push(scheduler.last_slot());
        settle.push(release(ring, body.params[body.params.len() - 1], at));
    }
    let ping_pong = |kind| scheduler.ping_pongs.then(|| Op::bare(kind, at));
    let [ping, pong] = [OpKind::PingPongWait, OpKind::PingPongArrive].map(ping_pong);
    tail_waits.extend(ping);
    let (mut ops, waits_at) =
        (Vec::new(), ptxas::position_of_tail_waits(&body.ops[..tail.first_use]));
    for (position, inner) in std::mem::take(&mut body.ops).into_iter().enumerate() {
        if position == waits_at {
            ops.append(&mut tail_waits);
        }
        if position == tail.first_use {
            ops.append(&mut settle);
        }
        let is_view_of_accumulator =
            inner.kind.is_view() && scheduler.definitions.root(inner.result()).0 == accumulator;
        if is_view_of_accumulator && position < tail.first_use {
            settle.push(inner);
        } else if !head.ops.contains(&position) && !head.tail_ops.contains(&position) {
            scheduler.op(inner, &mut ops);
        }
    }
    ops.extend(pong);
    let outputs = |head: Value, tail_copy: &FedDot| -> Vec<Value> {
        let mut outputs = body.outputs.clone();
        outputs[tail.carried] = tail_copy.result();
        outputs.into_iter().chain([head]).chain(tail_slots.iter().map(|&(_, slot)| slot)).collect()
    };

    // The last iteration has no next head.
    let closing = last.copy(scheduler.values);
    let mut arm =
        Block { exit: Exit::Break(label), outputs: outputs(scores, &closing), ..closing.0.clone() };
    arm.ops.push(wait(0, closing.result()));
    arm.ops.extend(tail_slots.iter().map(|&(ring, slot)| release(ring, slot, at)));
    let left = scheduler.values.append(
        &mut ops,
        OpKind::Map(ElementOp::Sub),
        &[end, counter],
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
    let settled = ptxas::wait_after_rotated_loop(op.results[tail.carried], at);
    out.extend([op, settled]);
}

/// A dot, last among the operations that wait for and read its operands.
struct FedDot(Block);

impl FedDot {
    fn op(&self) -> &Op {
        &self.0.ops[self.0.ops.len() - 1]
    }

    fn result(&self) -> Value {
        self.op().results[0]
    }

    fn copy(&self, values: &mut Values) -> Self {
        let mut block = self.0.clone();
        block.refresh(values, &mut ValueMap::default());
        Self(block)
    }

    /// Each ring, and the slot taken from it.
    fn slot_waits(&self) -> impl Iterator<Item = (BufferId, Value)> {
        self.0.ops.iter().filter_map(|op| match op.kind {
            OpKind::ConsumerWait(ring) => Some((ring, op.result())),
            _ => None,
        })
    }

    fn releases(&self) -> impl Iterator<Item = Op> {
        self.slot_waits().map(|(ring, slot)| release(ring, slot, self.op().at))
    }
}
