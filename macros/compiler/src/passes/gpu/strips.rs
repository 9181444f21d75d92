//! Strip mining: where a loaded tile or a product has no room beside the tile that it joins, it is
//! made and used up a part at a time. Adding to an accumulator is the usual case.
//!
//! The tile's one use must be a chain of element-wise operations that ends in such a join, with no
//! write to memory, and no exit, on the way.

use crate::analysis::{Footprints, Live};
use crate::ir::*;
use crate::layout::{Layout, bits_of};
use crate::plan::Plan;

/// What addresses and masks take, beside the tiles.
const SPARE_REGISTERS: u32 = 32;
/// A smaller strip would be a narrow `wgmma`, or leave few loads in flight.
const MIN_STRIP_REGISTERS: u32 = 32;

pub(crate) fn mine_strips(kernel: &mut Kernel, plan: &Plan) {
    if !kernel.body.any(&mut |op| op.is_dot()) || !has_chain(kernel) {
        return;
    }
    let at_launch =
        plan.target.launch_registers(plan.threads(), 1).min(plan.target.max_thread_registers);
    let registers = kernel.occupancy.map_or(at_launch, |occupancy| occupancy.consumer_registers);
    let mut miner = Miner {
        footprints: Footprints::new(kernel, plan),
        uses: kernel.body.count_uses(&kernel.values),
        values: &mut kernel.values,
        budget: registers.saturating_sub(SPARE_REGISTERS),
        thread_bits: plan.thread_bits,
    };
    miner.block(&mut kernel.body, Live::default());
}

/// Whether any load or product goes into an element-wise operation, which spares most kernels the rest.
fn has_chain(kernel: &Kernel) -> bool {
    let mut sources = ValueMap::default();
    kernel.body.any(&mut |op| {
        if let [tile] = op.results[..]
            && (op.is_wgmma() || op.access().is_some())
        {
            sources.insert(tile, ());
        }
        is_element_wise(op) && op.operands.iter().any(|&operand| sources.contains(operand))
    })
}

struct Miner<'a> {
    footprints: Footprints,
    uses: Vec<u32>,
    values: &'a mut Values,
    budget: u32,
    thread_bits: u32,
}

impl Miner<'_> {
    fn block(&mut self, block: &mut Block, mut live: Live) {
        block.outputs.iter().for_each(|&output| self.footprints.add(&mut live, output));
        let mut done = Vec::new();
        while let Some(mut op) = block.ops.pop() {
            if op.is_control() {
                let around = self.footprints.around(&live, &op);
                op.blocks.iter_mut().for_each(|inner| self.block(inner, around.clone()));
            } else if let Some((chain, bits)) = self.plan(&block.ops, &op, &live) {
                let mut ops: Vec<Op> = chain.into_iter().map(|at| block.ops.remove(at)).collect();
                ops.reverse();
                ops.push(op);
                op = self.in_strips(ops, &bits);
            }
            self.footprints.step_back(&mut live, &op);
            done.push(op);
        }
        block.ops = done.into_iter().rev().collect();
    }

    /// If `join` is short of registers: the positions among `before` of the chain that leads to it,
    /// the last first, and the element bits that should number the strips.
    fn plan(&self, before: &[Op], join: &Op, after: &Live) -> Option<(Vec<usize>, Vec<u32>)> {
        let size = self.footprints.of(*join.results.first().filter(|_| is_element_wise(join))?);
        let mut live = after.clone();
        self.footprints.step_back(&mut live, join);
        let (needed, rest) = (self.footprints.total(&live), self.footprints.total(after));
        if needed <= self.budget || needed <= rest {
            return None;
        }
        let chain =
            join.operands.iter().rev().find_map(|&tile| self.chain(before, tile, join.layout?))?;
        let (source, since) = before[*chain.last()?..].split_first()?;
        // A dot reads the producer's slots, which are all released by then.
        if source.is_dot() && since.iter().any(|op| op.kind == OpKind::ProducerDone) {
            return None;
        }
        // Loads also need an address each.
        let room = self.budget.saturating_sub(rest) / if source.is_dot() { 1 } else { 2 };
        let count = (size / room.max(MIN_STRIP_REGISTERS)).checked_next_power_of_two()?;
        let count = if size / count > room.max(MIN_STRIP_REGISTERS) { 2 * count } else { count };
        let shape = self.values.ty(join.result()).shape;
        // A `wgmma` gives each thread two rows, 8 apart.
        let paired_rows = shape.axis_bits(shape.rank().checked_sub(2)?).start + 3;
        let mut bits = bits_of(join.layout().register_mask(shape.bits()) & !(1 << paired_rows));
        let bits = bits
            .split_off(bits.len().checked_sub(count.ilog2().min(Layout::MAX_STRIP_BITS) as usize)?);
        (!bits.is_empty()).then_some((chain, bits))
    }

    /// The positions of the operations that make `tile` from a load or a product, and for nothing
    /// else.
    fn chain(&self, before: &[Op], tile: Value, layout: Layout) -> Option<Vec<usize>> {
        let is_in_the_way = |op: &Op| {
            op.can_be_left()
                || op.may_have(Effects::WRITES_GLOBAL | Effects::WRITES_SHARED | Effects::BARRIER)
        };
        let position =
            before.iter().rposition(|op| op.results.contains(&tile) || is_in_the_way(op))?;
        let op = &before[position];
        if op.results != [tile] || op.layout != Some(layout) || self.uses[tile.index()] != 1 {
            return None;
        }
        let is_source = match op.kind {
            OpKind::Memory(Access { action: Action::Load, is_checked: false, .. }) => true,
            OpKind::Dot { uses_wgmma: true, .. } => {
                self.footprints.is_fresh(op) && self.values.buffer(op.dot().a).is_some()
            }
            _ => false,
        };
        if is_source {
            return Some(vec![position]);
        }
        let mut sources = op.operands.iter().filter(|_| is_element_wise(op));
        let earlier =
            sources.find_map(|&source| self.chain(&before[..position], source, layout))?;
        Some([vec![position], earlier].concat())
    }

    fn in_strips(&mut self, mut ops: Vec<Op>, bits: &[u32]) -> Op {
        let last = ops.last_mut().expect("a chain has a join");
        let (whole, at) = (last.result(), last.at);
        let part = self.values.twin(whole);
        last.results = vec![part];
        for op in &mut ops {
            op.layout = Some(op.layout().in_strips(bits, self.thread_bits));
            self.values[op.result()].layout = op.layout;
        }
        let strips = OpKind::Strips { bits: bits.len() as u32 };
        let body = Block { outputs: vec![part], ..Block::of(ops) };
        Op { blocks: vec![body], ..Op::new(strips, Vec::new(), vec![whole], at) }
    }
}

fn is_element_wise(op: &Op) -> bool {
    matches!(op.kind, OpKind::Map(map) if map != ElementOp::RareSelect)
        || matches!(op.kind, OpKind::Cast | OpKind::BitCast)
}
