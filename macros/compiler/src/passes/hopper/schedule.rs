//! Waits for each asynchronous product as late as it can, frees each slot as early as it can, and
//! makes two warpgroups alternate between products and the maths that lies between them.

use super::producer::last_reader;
use crate::analysis::Definitions;
use crate::ir::*;
use crate::passes::shared_memory::{read_buffers, written_buffer};
use crate::plan::Plan;

const SLOT: Type = Type::scalar(Element::I32);

pub(in crate::passes) fn schedule(kernel: &mut Kernel, plan: &Plan) {
    let (body, values) = (kernel.body.clone(), kernel.values.clone());
    let mut scheduler = Scheduler {
        definitions: &Definitions::new(&body, &values),
        uses: body.count_uses(&values),
        buffers: &kernel.buffers,
        values: &mut kernel.values,
        can_alternate: plan.threads() == 256 && kernel.hopper.producer.is_some(),
        promotes: !kernel.options.fast_math,
    };
    scheduler.block(&mut kernel.body, None);
}

struct Scheduler<'a> {
    definitions: &'a Definitions<'a>,
    uses: Vec<u32>,
    buffers: &'a [Buffer],
    values: &'a mut Values,
    can_alternate: bool,
    /// Whether fp8 products are summed in pieces, each of which is awaited.
    promotes: bool,
}

/// A loop's last product, left in flight into the next iteration. Positions are in the body.
#[derive(Clone, Copy)]
struct Overlap {
    dot: usize,
    /// Which carried value it becomes.
    carried: usize,
    /// The product of the next iteration whose wait covers it: an earlier one, or itself.
    covered_at: usize,
}

impl Scheduler<'_> {
    /// Returns the rings whose slots the block's loop now carries, last among its values.
    fn block(&mut self, block: &mut Block, overlap: Option<Overlap>) -> Vec<BufferId> {
        let mut after: Vec<Vec<Op>> = vec![Vec::new(); block.ops.len()];
        for (position, op) in block.ops.iter().enumerate().filter(|(_, op)| op.is_async_dot()) {
            let covered = overlap.filter(|overlap| overlap.covered_at == position);
            let (pending, done) =
                match (overlap.is_some_and(|overlap| overlap.dot == position), covered) {
                    (true, None) => continue,
                    (true, Some(_)) => (1, Vec::new()),
                    (false, _) => (
                        0,
                        op.results
                            .iter()
                            .copied()
                            .chain(covered.map(|overlap| block.params[1 + overlap.carried]))
                            .collect(),
                    ),
                };
            after[position].push(Op::new(OpKind::AwaitDots(pending), done, Vec::new(), op.at));
        }

        let mut held = Vec::new();
        for position in 0..block.ops.len() {
            let Op { kind: OpKind::Receive { ring, .. }, ref results, at, .. } =
                block.ops[position]
            else {
                continue;
            };
            let (mut slot, mut reader) =
                (results[0], last_reader(block, position, ring, self.definitions));
            let is_read_late = |overlap: &Overlap| {
                read_buffers(&block.ops[overlap.dot], self.definitions).contains(&ring)
            };
            if let Some(overlap) = overlap.filter(is_read_late) {
                block.outputs.push(slot);
                (slot, reader) = (self.values.add(SLOT), overlap.covered_at);
                self.values.suggest_name(slot, "last_slot");
                block.params.push(slot);
                held.push(ring);
            }
            after[reader].push(Op::new(OpKind::Release(ring), vec![slot], Vec::new(), at));
        }

        for (op, after) in std::mem::take(&mut block.ops).into_iter().zip(after) {
            self.op(op, &mut block.ops);
            block.ops.extend(after);
        }
        held
    }

    fn op(&mut self, mut op: Op, out: &mut Vec<Op>) {
        let (overlap, at) = (self.overlap(&op), op.at);
        let alternates = self.alternates(&op);
        let held: Vec<BufferId> =
            op.blocks.iter_mut().flat_map(|inner| self.block(inner, overlap)).collect();
        let mut after = Vec::new();
        if alternates {
            take_turns(&mut op.blocks[0]);
            out.push(Op::bare(OpKind::TakeTurn, at));
            after.push(Op::bare(OpKind::PassTurn, at));
        }
        after.extend(overlap.map(|overlap| {
            Op::new(OpKind::AwaitDots(0), vec![op.results[overlap.carried]], Vec::new(), at)
        }));
        for ring in held {
            op.operands.push(self.values.append(
                out,
                OpKind::constant(Element::I32, -1),
                &[],
                SLOT,
                at,
            ));
            op.results.push(self.values.add(SLOT));
            after.push(Op::new(
                OpKind::Release(ring),
                op.results[op.results.len() - 1..].to_vec(),
                Vec::new(),
                at,
            ));
        }
        out.push(op);
        out.extend(after);
    }

    /// The body of a counted loop that always runs to its end, and its asynchronous products.
    fn straight_loop<'o>(&self, op: &'o Op) -> Option<(&'o Block, Vec<usize>)> {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
        let has_nested_dot = body
            .ops
            .iter()
            .any(|op| op.blocks.iter().any(|inner| inner.any(&mut |op| op.is_async_dot())));
        let is_straight =
            body.exit == Exit::Yield && !body.ops.iter().any(Op::can_be_left) && !has_nested_dot;
        is_straight.then(|| {
            (
                body,
                (0..body.ops.len()).filter(|&position| body.ops[position].is_async_dot()).collect(),
            )
        })
    }

    fn overlap(&self, op: &Op) -> Option<Overlap> {
        let (body, dots) = self.straight_loop(op)?;
        let (&dot, root) = (dots.last()?, |value| self.definitions.root(value).0);
        let product = &body.ops[dot];
        let carried = body.outputs.iter().position(|&output| root(output) == product.results[0])?;
        let only_use = |value: Value| self.uses[value.index()] == 1;
        let stays_put = |&id: &BufferId| match self.buffers[id].role {
            Role::Received { .. } => {
                let is_received_here = body
                    .ops
                    .iter()
                    .any(|op| matches!(op.kind, OpKind::Receive { ring, .. } if ring == id));
                !is_received_here
                    || self.buffers[id].slots > 1
                        && last_reader(body, 0, id, self.definitions) == dot
            }
            _ => !body.any(&mut |op| written_buffer(op) == Some(id)),
        };
        let promotes =
            crate::layout::DotShape::of(product, self.values).element.is_fp8() && self.promotes;
        if promotes
            || !only_use(product.results[0])
            || !only_use(body.outputs[carried])
            || !read_buffers(product, self.definitions).iter().all(stays_put)
        {
            return None;
        }
        let param = body.params[1 + carried];
        let reads_param = |op: &Op| {
            !op.kind.is_view()
                && op.any(&mut |op| {
                    op.operands
                        .iter()
                        .chain(op.blocks.iter().flat_map(|block| &block.outputs))
                        .any(|&value| root(value) == param)
                })
        };
        let first_use = body.ops.iter().position(reads_param)?;
        let covered_at = match dots[0] {
            earlier if earlier < first_use && earlier < dot => earlier,
            // Registers that a product in flight reads cannot be filled for the next.
            _ if first_use == dot
                && only_use(param)
                && only_use(product.operands[2])
                && crate::emit::describes_left(product, self.definitions, self.buffers) =>
            {
                dot
            }
            _ => return None,
        };
        Some(Overlap { dot, carried, covered_at })
    }

    /// Whether the loop is a product, maths on its result, and a product of that; with nothing at
    /// which one warpgroup could wait for the other, or stop, while it has the turn.
    fn alternates(&self, op: &Op) -> bool {
        let Some((body, dots)) = self.straight_loop(op).filter(|_| self.can_alternate) else {
            return false;
        };
        let can_block = |op: &Op| {
            !op.scratch.is_empty() || matches!(op.kind, OpKind::Barrier | OpKind::Assert(_))
        };
        let is_chained = matches!(dots[..], [_, second] if self.definitions.buffer(body.ops[second].operands[0]).is_none());
        let has_slack = |op: &Op| !matches!(op.kind, OpKind::Receive { ring, .. } if self.buffers[ring].slots < 2);
        is_chained && !body.any(&mut |op| can_block(op)) && body.ops.iter().all(has_slack)
    }
}

/// A turn runs from one iteration's second product to the next one's first.
fn take_turns(body: &mut Block) {
    if let Some(second) = body.ops.iter().rposition(Op::is_async_dot) {
        let Op { ref operands, at, .. } = body.ops[second];
        body.ops.insert(
            second,
            Op::new(OpKind::TakeTurn, vec![operands[0], operands[2]], Vec::new(), at),
        );
    }
    if let Some(first) = body.ops.iter().position(Op::is_async_dot) {
        body.ops.insert(first + 1, Op::bare(OpKind::PassTurn, body.ops[first].at));
    }
}
