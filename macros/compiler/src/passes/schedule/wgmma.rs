//! Waits for each `wgmma` as late as it can, and releases each slot of a TMA ring as early as it
//! can.
//!
//! By default a dot is awaited at once. The last one of a counted loop, its *tail*, may stay in
//! flight into the next iteration if:
//!
//! 1. the body always runs to its end, and has no `wgmma` in a nested block;
//! 2. its result is carried, and used nowhere else;
//! 3. it is not promoted, which needs its pieces one by one;
//! 4. nothing refills its operands' buffers meanwhile, so a ring has a second slot.
//!
//! A tail that feeds only its own successor is *chained*, as in a matmul: the successor starts, and
//! `wgmma_wait 1` then frees the slots of the iteration before. Other loops may be
//! [rotated](super::rotate).

use super::{in_flight, rotate};
use crate::analysis::Definitions;
use crate::codegen_plan::reads_a_from_shared;
use crate::ir::*;
use crate::passes::gpu::MAX_RESIDENT_BLOCKS;
use crate::plan::Plan;
use crate::ptxas;
use crate::target::WARPGROUP_THREADS;

pub(crate) fn schedule_wgmma(kernel: &mut Kernel, plan: &Plan) {
    let (body, values) = (kernel.body.clone(), kernel.values.clone());
    let mut scheduler = Scheduler {
        definitions: &Definitions::new(&body, &values),
        uses: body.count_uses(&values),
        buffers: &kernel.buffers,
        values: &mut kernel.values,
        ping_pongs: plan.threads() == 2 * WARPGROUP_THREADS && kernel.producer.is_some(),
        occupancy: kernel.occupancy.expect("occupancy is planned before the schedule"),
    };
    scheduler.block(&mut kernel.body, None);
    in_flight::thread_accumulators(kernel);
}

pub(super) struct Scheduler<'a> {
    pub(super) definitions: &'a Definitions<'a>,
    pub(super) uses: Vec<u32>,
    pub(super) buffers: &'a [Buffer],
    pub(super) values: &'a mut Values,
    pub(super) ping_pongs: bool,
    pub(super) occupancy: Occupancy,
}

/// A loop's last dot, which may stay in flight into the next iteration.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    /// Its position in the body.
    pub(super) dot: usize,
    /// Which carried value it becomes.
    pub(super) carried: usize,
    /// The position of the first operation that reads that value.
    pub(super) first_use: usize,
}

impl Scheduler<'_> {
    /// With `chained`, that dot is awaited only once its successor is under way. Returns the
    /// rings whose slots the block's loop then carries, last among its values.
    fn block(&mut self, block: &mut Block, chained: Option<usize>) -> Vec<BufferId> {
        let (mut after, mut held): (Vec<Vec<Op>>, _) =
            (vec![Vec::new(); block.ops.len()], Vec::new());
        for (position, op) in block.ops.iter().enumerate().filter(|(_, op)| op.is_wgmma()) {
            let (pending, done) =
                if chained == Some(position) { (1, Vec::new()) } else { (0, op.results.clone()) };
            after[position].push(Op::new(OpKind::WgmmaWait(pending), done, Vec::new(), op.at));
        }
        for position in 0..block.ops.len() {
            let Op { kind: OpKind::ConsumerWait(ring), ref results, at, .. } = block.ops[position]
            else {
                continue;
            };
            let (mut slot, reader) = (results[0], block.last_reader(position, ring, self.values));
            if chained == Some(reader) {
                block.outputs.push(slot);
                slot = self.last_slot();
                block.params.push(slot);
                held.push(ring);
            }
            after[reader].push(release(ring, slot, at));
        }
        if let Some(dot) = chained.filter(|&dot| self.is_refilled(block, dot)) {
            // Copies go to the last iteration's slot, which every warpgroup must be done with.
            after[dot].push(Op::bare(OpKind::Barrier, block.ops[dot].at));
        }
        for (op, after) in std::mem::take(&mut block.ops).into_iter().zip(after) {
            self.op(op, &mut block.ops);
            block.ops.extend(after);
        }
        held
    }

    pub(super) fn op(&mut self, mut op: Op, out: &mut Vec<Op>) {
        let (tail, at) = (self.tail(&op), op.at);
        let rotatable = tail.filter(|tail| !self.is_refilled(op.body(), tail.dot));
        if let Some(head) = rotatable.and_then(|tail| rotate::find_head(self, op.body(), tail)) {
            return rotate::rotate(self, op, head, out);
        }
        if op.is_loop() && self.occupancy.resident_blocks == MAX_RESIDENT_BLOCKS {
            ptxas::hoist_consumer_waits(&mut op.blocks[0].ops);
        }
        let chained = tail.filter(|&tail| self.feeds_itself(op.body(), tail));
        let held: Vec<BufferId> = op
            .blocks
            .iter_mut()
            .flat_map(|inner| self.block(inner, chained.map(|tail| tail.dot)))
            .collect();
        if let Some(tail) = chained {
            self.carry_in_flight(op.carried().1[tail.carried], op.results[tail.carried]);
        }
        let mut after = Vec::from_iter(chained.map(|tail| {
            Op::new(OpKind::WgmmaWait(0), vec![op.results[tail.carried]], Vec::new(), at)
        }));
        for ring in held {
            op.operands.push(self.no_slot(out, at));
            op.results.push(self.values.add(Type::SLOT));
            after.push(release(ring, op.results[op.results.len() - 1], at));
        }
        out.push(op);
        out.extend(after);
    }

    /// Lets a loop's parameter, and so its result, hold an accumulator that is in flight.
    pub(super) fn carry_in_flight(&mut self, param: Value, result: Value) {
        self.values[param].space = Space::InFlight;
        self.values[result].space = Space::InFlight;
    }

    /// A value for the slot that the last iteration's dot is still reading.
    pub(super) fn last_slot(&mut self) -> Value {
        let slot = self.values.add(Type::SLOT);
        self.values.suggest_name(slot, "last_slot");
        slot
    }

    pub(super) fn no_slot(&mut self, ops: &mut Vec<Op>, at: Location) -> Value {
        self.values.append(ops, OpKind::constant(Element::I32, -1), &[], Type::SLOT, at)
    }

    pub(super) fn is_used_once(&self, value: Value) -> bool {
        self.uses[value.index()] == 1
    }

    /// Whether a dot is waited for in pieces, as it is made.
    pub(super) fn is_promoted(&self, dot: &Op) -> bool {
        dot.dot_shape(self.values).is_promoted
    }

    /// Whether a loop's own threads write to a buffer that its dot at `dot` reads.
    fn is_refilled(&self, body: &Block, dot: usize) -> bool {
        body.ops[dot].read_buffers(self.values).iter().any(|&id| writes(&body.ops, id))
    }

    fn tail(&self, op: &Op) -> Option<Tail> {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
        let has_nested_dot = body
            .ops
            .iter()
            .any(|op| op.blocks.iter().any(|inner| inner.any(&mut |op| op.is_wgmma())));
        if !body.is_straight() || has_nested_dot {
            return None;
        }
        let (dot, root) =
            (body.ops.iter().rposition(Op::is_wgmma)?, |value| self.definitions.root(value).0);
        let wgmma = &body.ops[dot];
        let carried = body.outputs.iter().position(|&output| root(output) == wgmma.result())?;
        let stays_put = |&id: &BufferId| match self.buffers[id].kind {
            BufferKind::TmaRing => {
                !waits_for(body, id)
                    || self.buffers[id].slots > 1 && body.last_reader(0, id, self.values) == dot
            }
            BufferKind::CpAsyncRing => !writes(&body.ops[..dot], id),
            BufferKind::Plain | BufferKind::TmaStaging => !writes(&body.ops, id),
        };
        let is_param = |&value: &Value| root(value) == body.params[1 + carried];
        let reads_param = |op: &Op| {
            op.operands
                .iter()
                .chain(op.blocks.iter().flat_map(|block| &block.outputs))
                .any(is_param)
        };
        let first_use = body
            .ops
            .iter()
            .position(|op| !op.kind.is_view() && op.any(&mut |op| reads_param(op)))?;
        let is_only_carried = self.is_used_once(wgmma.result())
            && self.is_used_once(body.outputs[carried])
            && !body.outputs.iter().any(is_param);
        let can_stay = is_only_carried
            && !self.is_promoted(wgmma)
            && wgmma.read_buffers(self.values).iter().all(stays_put);
        can_stay.then_some(Tail { dot, carried, first_use })
    }

    /// Whether a dot's result goes nowhere but straight into the next iteration's.
    fn feeds_itself(&self, body: &Block, tail: Tail) -> bool {
        let wgmma = &body.ops[tail.dot];
        // Registers that a dot in flight reads could not be filled for the next.
        tail.first_use == tail.dot
            && self.definitions.root(wgmma.dot().accumulator).0 == body.params[1 + tail.carried]
            && self.is_used_once(body.params[1 + tail.carried])
            && self.is_used_once(wgmma.dot().accumulator)
            && reads_a_from_shared(wgmma, self.definitions, self.buffers)
    }
}

fn writes(ops: &[Op], id: BufferId) -> bool {
    ops.iter().any(|op| op.any(&mut |inner| inner.written_buffer() == Some(id)))
}

fn waits_for(block: &Block, id: BufferId) -> bool {
    block.ops.iter().any(|op| matches!(op.kind, OpKind::ConsumerWait(ring) if ring == id))
}

pub(super) fn release(ring: BufferId, slot: Value, at: Location) -> Op {
    Op::new(OpKind::ConsumerRelease(ring), vec![slot], Vec::new(), at)
}
