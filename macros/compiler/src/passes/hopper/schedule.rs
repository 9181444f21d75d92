//! Waits for each asynchronous product as late as it can, and frees each slot as early as it can.

use super::overlap;
use super::producer::last_reader;
use super::sizes::MAX_RESIDENT_BLOCKS;
use crate::analysis::Definitions;
use crate::ir::*;
use crate::layout::DotShape;
use crate::plan::Plan;

pub(in crate::passes) fn schedule(kernel: &mut Kernel, plan: &Plan) {
    let (body, values) = (kernel.body.clone(), kernel.values.clone());
    let mut scheduler = Scheduler {
        definitions: &Definitions::new(&body, &values),
        uses: body.count_uses(&values),
        buffers: &kernel.buffers,
        values: &mut kernel.values,
        has_two_groups: plan.threads() == 256 && kernel.hopper.producer.is_some(),
        has_registers: kernel.hopper.has_registers_to_overlap,
        is_crowded: kernel.hopper.resident_blocks == MAX_RESIDENT_BLOCKS,
    };
    scheduler.block(&mut kernel.body, None);
}

pub(super) struct Scheduler<'a> {
    pub(super) definitions: &'a Definitions<'a>,
    pub(super) uses: Vec<u32>,
    pub(super) buffers: &'a [Buffer],
    pub(super) values: &'a mut Values,
    pub(super) has_two_groups: bool,
    pub(super) has_registers: bool,
    /// Whether so many blocks share the registers that each has few.
    is_crowded: bool,
}

/// A loop's last product, which may stay in flight into the next iteration.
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
    /// With `chained`, that product is awaited only once its successor is under way. Returns the
    /// rings whose slots the block's loop then carries, last among its values.
    fn block(&mut self, block: &mut Block, chained: Option<usize>) -> Vec<BufferId> {
        let (mut after, mut held): (Vec<Vec<Op>>, _) =
            (vec![Vec::new(); block.ops.len()], Vec::new());
        for (position, op) in block.ops.iter().enumerate().filter(|(_, op)| op.is_async_dot()) {
            let (pending, done) =
                if chained == Some(position) { (1, Vec::new()) } else { (0, op.results.clone()) };
            after[position].push(Op::new(OpKind::AwaitDots(pending), done, Vec::new(), op.at));
        }
        for position in 0..block.ops.len() {
            let Op { kind: OpKind::Receive { ring, .. }, ref results, at, .. } =
                block.ops[position]
            else {
                continue;
            };
            let (mut slot, reader) =
                (results[0], last_reader(block, position, ring, self.definitions));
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
        let rotatable = tail.filter(|tail| !self.is_refilled(&op.blocks[0], tail.dot));
        if let Some(head) = rotatable.and_then(|tail| overlap::find_head(self, &op.blocks[0], tail))
        {
            return overlap::rotate(self, op, head, out);
        }
        if op.is_loop() && self.is_crowded {
            receive_early(&mut op.blocks[0].ops);
        }
        let chained = tail.filter(|&tail| self.feeds_itself(&op.blocks[0], tail));
        let held: Vec<BufferId> = op
            .blocks
            .iter_mut()
            .flat_map(|inner| self.block(inner, chained.map(|tail| tail.dot)))
            .collect();
        let mut after = Vec::from_iter(chained.map(|tail| {
            Op::new(OpKind::AwaitDots(0), vec![op.results[tail.carried]], Vec::new(), at)
        }));
        for ring in held {
            op.operands.push(self.no_slot(out, at));
            op.results.push(self.values.add(Type::SLOT));
            after.push(release(ring, op.results[op.results.len() - 1], at));
        }
        out.push(op);
        out.extend(after);
    }

    /// A value for the slot that the last iteration's product is still reading.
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

    /// Whether a product is waited for in pieces, as it is made.
    pub(super) fn is_promoted(&self, dot: &Op) -> bool {
        DotShape::of(dot, self.values).is_promoted
    }

    /// Whether a loop's own threads write to a buffer that its product at `dot` reads.
    fn is_refilled(&self, body: &Block, dot: usize) -> bool {
        self.definitions.read_buffers(&body.ops[dot]).iter().any(|&id| writes(&body.ops, id))
    }

    fn tail(&self, op: &Op) -> Option<Tail> {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
        let has_nested_dot = body
            .ops
            .iter()
            .any(|op| op.blocks.iter().any(|inner| inner.any(&mut |op| op.is_async_dot())));
        if body.exit != Exit::Yield || body.ops.iter().any(Op::can_be_left) || has_nested_dot {
            return None;
        }
        let (dot, root) =
            (body.ops.iter().rposition(Op::is_async_dot)?, |value| self.definitions.root(value).0);
        let product = &body.ops[dot];
        let carried = body.outputs.iter().position(|&output| root(output) == product.results[0])?;
        let stays_put = |&id: &BufferId| match self.buffers[id].role {
            Role::Received { .. } => {
                !receives(body, id)
                    || self.buffers[id].slots > 1
                        && last_reader(body, 0, id, self.definitions) == dot
            }
            Role::Ring => !writes(&body.ops[..dot], id),
            _ => !writes(&body.ops, id),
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
        let is_only_carried = self.is_used_once(product.results[0])
            && self.is_used_once(body.outputs[carried])
            && !body.outputs.iter().any(is_param);
        let can_stay = is_only_carried
            && !self.is_promoted(product)
            && self.definitions.read_buffers(product).iter().all(stays_put);
        can_stay.then_some(Tail { dot, carried, first_use })
    }

    /// Whether a product's result goes nowhere but straight into the next iteration's.
    fn feeds_itself(&self, body: &Block, tail: Tail) -> bool {
        let product = &body.ops[tail.dot];
        // Registers that a product in flight reads could not be filled for the next.
        tail.first_use == tail.dot
            && self.definitions.root(product.operands[2]).0 == body.params[1 + tail.carried]
            && self.is_used_once(body.params[1 + tail.carried])
            && self.is_used_once(product.operands[2])
            && crate::emit::describes_left(product, self.definitions, self.buffers)
    }
}

/// Lifts each receipt to just after the product before it. A receipt's loop is a branch, and one
/// between a product and the maths that makes its operand costs ptxas some registers.
fn receive_early(ops: &mut [Op]) {
    // The producer stops at an assertion, so what it loads after one may never come.
    let is_in_the_way = |op: &Op| {
        op.can_be_left()
            || op.any(&mut |op| {
                op.is_dot() || matches!(op.kind, OpKind::Receive { .. } | OpKind::Assert(_))
            })
    };
    for position in 0..ops.len() {
        if let OpKind::Receive { .. } = ops[position].kind
            && let Some(before) = ops[..position].iter().rposition(is_in_the_way)
            && ops[before].is_async_dot()
        {
            ops[before + 1..=position].rotate_right(1);
        }
    }
}

fn writes(ops: &[Op], id: BufferId) -> bool {
    ops.iter().any(|op| op.any(&mut |inner| inner.written_buffer() == Some(id)))
}

fn receives(block: &Block, id: BufferId) -> bool {
    block.ops.iter().any(|op| matches!(op.kind, OpKind::Receive { ring, .. } if ring == id))
}

pub(super) fn release(ring: BufferId, slot: Value, at: Location) -> Op {
    Op::new(OpKind::Release(ring), vec![slot], Vec::new(), at)
}
