//! Starts a loop's loads several iterations early by `cp.async`, into rings in shared memory.

use super::lookahead::Lookahead;
use crate::analysis::{AxisAnalysis, Contiguity};
use crate::ir::ElementOp::*;
use crate::ir::*;
use crate::layout::{Swizzle, VECTOR_BYTES};
use crate::plan::{Plan, Vectors};
use crate::target::Target;

pub(crate) fn pipeline_loops(kernel: &mut Kernel, plan: &Plan) {
    let is_wanted = kernel.options.stages.map_or(!kernel.buffers.is_empty(), |stages| stages > 1);
    if !is_wanted || plan.vectors != Vectors::Aligned {
        return;
    }
    let (axis_info, mut contiguous) = (AxisAnalysis::new(kernel, &plan.needs), ValueMap::default());
    kernel.body.walk(&mut |op| {
        if let (Some(access), &[tile]) = (op.access(), &op.results[..]) {
            contiguous.insert(tile, Contiguity::of(op, access, kernel, &axis_info));
        }
    });
    let uses = kernel.body.count_uses(&kernel.values);
    let mut body = std::mem::take(&mut kernel.body);
    Pipeliner { kernel, plan, contiguous, uses }.block(&mut body, false);
    kernel.body = body;
    crate::passes::dead_code::remove_dead_code(kernel);
}

struct Pipeliner<'a> {
    kernel: &'a mut Kernel,
    plan: &'a Plan,
    contiguous: ValueMap<Contiguity>,
    uses: Vec<u32>,
}

/// A load that can start early.
struct Prefetch {
    position: usize,
    /// The buffer that the load only fills, if there is one.
    buffer: Option<BufferId>,
}

impl Pipeliner<'_> {
    fn block(&mut self, block: &mut Block, is_repeated: bool) {
        for mut op in std::mem::take(&mut block.ops) {
            let repeats = is_repeated || op.is_loop();
            op.blocks.iter_mut().for_each(|inner| self.block(inner, repeats));
            let prefetches = self.prefetches(&op);
            let stages = self.stages(&op, &prefetches);
            if stages < 2 {
                block.ops.push(op);
                continue;
            }
            if is_repeated {
                block.ops.push(Op::bare(OpKind::Barrier, op.at));
            }
            self.pipeline(op, &prefetches, stages, &mut block.ops);
        }
    }

    fn prefetches(&self, op: &Op) -> Vec<Prefetch> {
        let Some(lookahead) = Lookahead::of_loop(op, self.kernel) else { return Vec::new() };
        // Each thread counts its copies in flight, so rings cannot nest.
        let has_ring = op.any(&mut |inner| inner.kind == OpKind::CpAsyncCommit);
        let (body, multiplies) = (op.body(), op.any(&mut |inner| inner.is_dot()));
        if has_ring || !(multiplies || self.kernel.buffers.is_empty()) {
            return Vec::new();
        }
        let candidate = |(position, load): (usize, &Op)| {
            let &tile = load.results.first().filter(|_| lookahead.can_run(position))?;
            let contiguity = self.contiguous.get(tile)?;
            let vector = &contiguity.run[..contiguity.vector_bits as usize];
            let holds_only = |buffer: &Buffer| {
                buffer.holds == tile
                    && !buffer.is_tf32
                    && self.uses[tile.index()] == 1
                    && buffer.swizzle.vector() == vector
            };
            let buffer = self.kernel.buffers.iter().position(holds_only);
            let is_large = self.kernel.values.ty(tile).bytes() >= 4 * self.plan.threads();
            let is_whole = contiguity.element_bytes << vector.len() == VECTOR_BYTES;
            (is_whole && (buffer.is_some() || is_large || multiplies))
                .then_some(Prefetch { position, buffer })
        };
        body.ops.iter().enumerate().filter_map(candidate).collect()
    }

    /// By default, three if they fit every card, and else two.
    fn stages(&self, op: &Op, prefetches: &[Prefetch]) -> u32 {
        if prefetches.is_empty() {
            return 1;
        }
        let bytes = |prefetch: &Prefetch| {
            self.kernel.values.ty(op.body().ops[prefetch.position].result()).bytes()
        };
        let stage: u32 = prefetches.iter().map(bytes).sum();
        let staged: u32 = self.kernel.buffers.iter().map(|buffer| buffer.swizzle.bytes()).sum();
        let fitting = if staged + 2 * stage <= Target::PORTABLE.min_shared_bytes { 3 } else { 2 };
        self.kernel.options.stages.unwrap_or(fitting)
    }

    fn ring(&mut self, prefetch: &Prefetch, tile: Value, stages: u32) -> BufferId {
        let buffers = &mut self.kernel.buffers;
        let id = prefetch.buffer.unwrap_or_else(|| {
            let run = self.contiguous.get(tile).map_or(&[][..], |contiguity| &contiguity.run);
            let swizzle = Swizzle::panels(self.kernel.values.ty(tile), run, &[]);
            buffers.push(Buffer::new(tile, swizzle));
            buffers.len() - 1
        });
        (buffers[id].slots, buffers[id].kind) = (stages, BufferKind::CpAsyncRing);
        id
    }

    fn pipeline(&mut self, mut op: Op, prefetches: &[Prefetch], stages: u32, out: &mut Vec<Op>) {
        let (start, own_counter, at, body) = (op.range().start, op.counter(), op.at, op.body());
        let rings: Vec<(usize, BufferId)> = (prefetches.iter())
            .map(|prefetch| {
                (
                    prefetch.position,
                    self.ring(prefetch, body.ops[prefetch.position].result(), stages),
                )
            })
            .collect();
        let lookahead = Lookahead::of_loop(&op, self.kernel).expect("its loads can run ahead");
        let values = &mut self.kernel.values;

        let mut constant =
            |ty, number: u32| values.append(out, OpKind::Constant(number.into()), &[], ty, at);
        let (zero, one, depth) =
            (constant(Type::INDEX, 0), constant(Type::INDEX, 1), constant(Type::INDEX, stages - 1));
        let (first_slot, last_slot, next) =
            (constant(Type::SLOT, 0), constant(Type::SLOT, stages - 1), constant(Type::SLOT, 1));

        // Starts the loads of the iteration that is `lead` after the one at `counter`.
        let start_loads =
            |values: &mut Values, ops: Vec<Op>, counter: Value, lead: Value, slot: Value| {
                let mut iteration = lookahead.iteration(ops, counter, lead, values);
                for &(position, ring) in &rings {
                    let mut copy = lookahead.copy(position, &mut iteration, values);
                    if let OpKind::Memory(access) = &mut copy.kind {
                        access.action = Action::CpAsync(ring);
                    }
                    copy.operands.push(slot);
                    iteration.ops.push(Op { results: Vec::new(), ..copy });
                }
                iteration.ops.push(Op::bare(OpKind::CpAsyncCommit, at));
                iteration
            };

        let (lead, mut ops) = (values.add(Type::INDEX), Vec::new());
        let slot = values.append(&mut ops, OpKind::Cast, &[lead], Type::SLOT, at);
        let prologue = Block {
            params: vec![lead],
            ..Block::of(start_loads(values, ops, start, lead, slot).ops)
        };
        out.push(Op {
            blocks: vec![prologue],
            ..Op::new(OpKind::For(values.label()), vec![zero, depth, one], Vec::new(), at)
        });

        // Past the barrier this iteration's tiles have landed, and the last one's slot is free.
        let (slot, free_slot) = (values.add(Type::SLOT), values.add(Type::SLOT));
        values.suggest_name(slot, "slot");
        values.suggest_name(free_slot, "free_slot");
        let mut ops =
            vec![Op::bare(OpKind::CpAsyncWait(stages - 2), at), Op::bare(OpKind::Barrier, at)];
        let is_last = values.append(&mut ops, OpKind::Map(Eq), &[slot, last_slot], Type::FLAG, at);
        let following = values.append(&mut ops, OpKind::Map(Add), &[slot, next], Type::SLOT, at);
        let next_slot = values.append(
            &mut ops,
            OpKind::Map(Select),
            &[is_last, first_slot, following],
            Type::SLOT,
            at,
        );
        let ahead = start_loads(values, ops, own_counter, depth, free_slot);

        let mut body = std::mem::take(&mut op.blocks[0]);
        ahead.drop_checks(&mut body);
        read_from_rings(&mut body, &rings, slot, ahead.checks, values);
        let mut ops = ahead.ops;
        // Copies hide best among the `mma.sync`s of a dot, which takes in those that follow it.
        let dot = body
            .ops
            .iter()
            .position(Op::is_dot)
            .filter(|&first| !body.ops[..first].iter().any(Op::can_be_left));
        let is_copy =
            |op: &mut Op| op.written_buffer().is_some() || op.kind == OpKind::CpAsyncCommit;
        if let Some(dot) = dot {
            body.ops.splice(dot + 1..dot + 1, ops.extract_if(.., is_copy));
        }
        body.ops.splice(0..0, ops);
        body.params.extend([slot, free_slot]);
        body.extend_jumps(op.label().expect("a loop has a label"), &[next_slot, slot]);
        if body.exit == Exit::Yield {
            body.outputs.extend([next_slot, slot]);
        }
        op.operands.extend([first_slot, last_slot]);
        op.results.extend([values.add(Type::SLOT), values.add(Type::SLOT)]);
        out.extend([Op { blocks: vec![body], ..op }, Op::bare(OpKind::CpAsyncWait(0), at)]);
    }
}

/// Replaces the loads by reads of `slot`, and by their bounds checks unless those `are_checked`.
fn read_from_rings(
    body: &mut Block,
    rings: &[(usize, BufferId)],
    slot: Value,
    are_checked: bool,
    values: &mut Values,
) {
    let is_ring = |id: BufferId| rings.iter().any(|&(_, ring)| ring == id);
    body.walk_mut(&mut |op| match op.kind {
        OpKind::SharedTile(id) if is_ring(id) => op.set_slot(slot),
        _ => {}
    });
    for (position, op) in std::mem::take(&mut body.ops).into_iter().enumerate() {
        let ring = rings.iter().find(|ring| ring.0 == position);
        let (Some(&(_, ring)), Some(access)) = (ring, op.access()) else {
            body.ops.extend(
                Some(op).filter(|op| !matches!(op.kind, OpKind::StoreShared(id) if is_ring(id))),
            );
            continue;
        };
        let (ops, ty) = (&mut body.ops, values.ty(op.result()));
        if access.is_checked && !are_checked {
            let masked = values.append(
                ops,
                OpKind::Map(Not),
                &[op.memory().mask],
                values.ty(op.memory().mask),
                op.at,
            );
            let is_valid = values.append(
                ops,
                OpKind::Map(Or),
                &[masked, op.memory().inside],
                ty.with_element(Element::Bool),
                op.at,
            );
            ops.push(Op::new(
                OpKind::Assert(Fault::OutOfBounds(access.argument)),
                vec![is_valid],
                Vec::new(),
                op.at,
            ));
        }
        let shared = values.append(ops, OpKind::SharedTile(ring), &[slot], ty, op.at);
        ops.push(Op::new(OpKind::LoadShared, vec![shared], op.results, op.at));
    }
}
