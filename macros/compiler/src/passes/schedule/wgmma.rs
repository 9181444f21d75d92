//! Schedules every block that has a `wgmma`. It takes the first of these that the registers allow:
//!
//! 1. for a loop, [two stages](super::expand), with the dots that need nothing of their iteration
//!    started in the one before;
//! 2. the [order](super::order) in which each dot starts as early as it can;
//! 3. the order of the source.
//!
//! The pieces of a dot then [become one](super::widen), and the [waits](super::waits) follow from the
//! order.

use super::dependences::is_fence;
use super::expand::expand;
use super::order::{Orderer, Staged};
use super::peek::peek_at_next_slots;
use super::waits::place_waits;
use super::widen::widen_dots;
use crate::analysis::{Footprints, Live, derived_from_dots};
use crate::ir::*;
use crate::plan::Plan;
use crate::source::line_number;
use crate::target::WARPGROUP_THREADS;

/// What a consumer needs beside its tiles: addresses, counters and temporaries.
const SPARE_REGISTERS: u32 = 32;

const BRANCHED: &str =
    "it has an exit, or a product under a branch; loop over a list of the tiles that count";

pub(crate) fn schedule_wgmma(kernel: &mut Kernel, plan: &Plan) {
    let occupancy = kernel.occupancy.expect("occupancy is planned before the schedule");
    let mut scheduler = Scheduler {
        footprints: Footprints::new(kernel, plan),
        budget: occupancy.consumer_registers.saturating_sub(SPARE_REGISTERS),
        ping_pongs: plan.threads() == 2 * WARPGROUP_THREADS && kernel.has_producer(),
        crowded: ValueMap::default(),
        from_dots: derived_from_dots(kernel),
        kernel,
    };
    let mut body = std::mem::take(&mut scheduler.kernel.body);
    scheduler.block(&mut body, Live::default());
    let crowded = scheduler.crowded;
    kernel.body = body;
    let spans = widen_dots(kernel);
    place_waits(kernel, &crowded, &spans);
    peek_at_next_slots(kernel);
}

struct Scheduler<'a> {
    kernel: &'a mut Kernel,
    footprints: Footprints,
    /// The registers that tiles may take.
    budget: u32,
    ping_pongs: bool,
    /// The dots that have no room to start while others still hold their operands' registers.
    crowded: ValueMap<()>,
    from_dots: ValueMap<()>,
}

impl Scheduler<'_> {
    /// `live` is what must outlast the block, beside its outputs.
    fn block(&mut self, block: &mut Block, mut live: Live) {
        block.outputs.iter().for_each(|&output| self.footprints.add(&mut live, output));
        let (mut pending, mut done) = (std::mem::take(&mut block.ops), Vec::new());
        loop {
            let start = pending.iter().rposition(is_fence).map_or(0, |fence| fence + 1);
            let run = self.order(pending.split_off(start), &live);
            run.iter().rev().for_each(|op| self.footprints.step_back(&mut live, op));
            done.push(run);
            let Some(fence) = pending.pop() else { break };
            let around = self.footprints.around(&live, &fence);
            self.footprints.step_back(&mut live, &fence);
            done.push(self.control(fence, around));
        }
        block.ops = done.into_iter().rev().flatten().collect();
    }

    fn control(&mut self, mut op: Op, around: Live) -> Vec<Op> {
        let mut out = Vec::new();
        if let Some(staged) = self.stages(&op, &around) {
            expand(
                op,
                &staged,
                self.ping_pongs,
                &self.footprints,
                &mut self.kernel.values,
                &mut out,
            );
            return out;
        }
        if op.any(&mut |op| op.is_wgmma()) {
            op.blocks.iter_mut().for_each(|inner| self.block(inner, around.clone()));
        }
        vec![op]
    }

    /// How a loop splits into two stages, if it can and there is room.
    fn stages(&mut self, op: &Op, around: &Live) -> Option<Staged> {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
        let Kernel { values, buffers, .. } = &*self.kernel;
        let is_chained = |op: &Op| op.is_wgmma() && self.from_dots.contains(op.dot().a);
        if body.any(&mut |op| is_chained(op))
            && !body.any(&mut |op| op.is_loop())
            && body.ops.iter().any(|op| op.kind == OpKind::If && is_fence(op))
        {
            return self.remark(op, BRANCHED);
        }
        let is_in_the_way = |op: &Op| {
            is_fence(op) || op.is_cp_async() || op.is_wgmma() && op.dot_shape(values).is_promoted
        };
        if body.exit != Exit::Yield
            || !body.ops.iter().any(Op::is_wgmma)
            || body.ops.iter().any(is_in_the_way)
        {
            return None;
        }
        let staged = Orderer::new(&body.ops, self.kernel, &self.footprints).staged(body, values)?;
        let pick = |nodes: &[usize]| nodes.iter().map(|&node| &body.ops[node]).collect::<Vec<_>>();
        let (early, later) =
            (pick(&staged.early), pick(&[&staged.maths[..], &staged.closing].concat()));

        let mut live = around.clone();
        let is_continued = |head: &Value| early.iter().any(|op| op.operands.contains(head));
        let heads = early
            .iter()
            .filter(|op| op.is_wgmma())
            .map(|head| head.result())
            .filter(|head| !is_continued(head));
        let operands = later.iter().filter(|op| op.is_wgmma()).map(|tail| tail.dot().a);
        for tile in body.params.iter().copied().chain(heads).chain(operands) {
            self.footprints.add(&mut live, tile);
        }
        // A ring needs a slot to fill beside those that the two stages hold.
        let slots_needed = |wait: &Op| {
            let is_handed_on = early.iter().any(|op| op.results == wait.results)
                && later.iter().any(|op| op.operands.contains(&wait.result()));
            2 + u32::from(is_handed_on)
        };
        let stages = body.ops.iter().filter_map(|op| match op.kind {
            OpKind::ConsumerWait(ring) => {
                Some(slots_needed(op)).filter(|&needed| buffers[ring].slots < needed)
            }
            _ => None,
        });
        let (needed, budget) = (self.footprints.total(&live), self.budget);
        let reason = match stages.max() {
            _ if needed > budget => format!(
                "their tiles would take {needed} registers of {budget}; use smaller tiles or more `warps`"
            ),
            Some(stages) => format!("that needs `stages = {stages}` or more"),
            None => return Some(staged),
        };
        self.remark(op, &reason)
    }

    /// Says why a loop has one stage.
    fn remark(&mut self, op: &Op, reason: &str) -> Option<Staged> {
        let line = line_number(op.at);
        self.kernel.remarks.push(format!(
            "the loop on line {line} does not start its first products an iteration early: {reason}"
        ));
        None
    }

    /// Orders a run with no fence, after which `live` is live.
    fn order(&mut self, ops: Vec<Op>, live: &Live) -> Vec<Op> {
        if !ops.iter().any(Op::is_wgmma) {
            return ops;
        }
        let eager = Orderer::new(&ops, self.kernel, &self.footprints).eager();
        let written: Vec<usize> = (0..ops.len()).collect();
        let [eager, written] =
            [eager, written].map(|order| (self.pressures(&ops, &order, live), order));
        let peak =
            |pressures: &[(usize, u32)]| pressures.iter().map(|pair| pair.1).max().unwrap_or(0);
        let (pressures, order) =
            if peak(&eager.0) <= self.budget.max(peak(&written.0)) { eager } else { written };

        let operands = |dot: usize| self.footprints.of(ops[dot].dot().a);
        let all: u32 = pressures.iter().map(|&(dot, _)| operands(dot)).sum();
        for &(dot, pressure) in &pressures {
            if pressure + all - operands(dot) > self.budget && self.footprints.is_fresh(&ops[dot]) {
                self.crowded.insert(ops[dot].result(), ());
            }
        }
        let mut ops: Vec<Option<Op>> = ops.into_iter().map(Some).collect();
        order.into_iter().filter_map(|node| ops[node].take()).collect()
    }

    /// Each dot, with the registers in use as it starts. Between dots, ptxas interleaves the maths
    /// of different elements, which takes little more.
    fn pressures(&self, ops: &[Op], order: &[usize], live: &Live) -> Vec<(usize, u32)> {
        let (mut live, mut pressures) = (live.clone(), Vec::new());
        for &node in order.iter().rev() {
            if ops[node].is_wgmma() {
                self.footprints.add(&mut live, ops[node].dot().a);
                pressures.push((node, self.footprints.total(&live)));
            }
            self.footprints.step_back(&mut live, &ops[node]);
        }
        pressures
    }
}
