//! The frame of a Hopper kernel: its rings, its producer, and the loop over a block's programs.

use super::Emitter;
use super::cursor::Var;
use super::writer::emit;
use crate::analysis::{AxisAnalysis, Definitions};
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::LANE_BITS;
use crate::target::WARP_THREADS;

/// The named barriers. 0 is the whole block's, and `hopper.cuh` takes 2 and 3 for ping-pong.
const CONSUMER_BARRIER: u32 = 1;
const START_BARRIER: u32 = 4;

impl<'a> Emitter<'a> {
    pub(super) fn warp(&self) -> Var {
        Var { name: "warp", bits: self.plan.thread_bits - LANE_BITS }
    }

    pub(super) fn with_producer(&mut self, producer: &'a Block, occupancy: Occupancy) {
        let (kernel, warps) = (self.kernel, self.warp().count());
        let mut rings = Vec::new();
        for (id, buffer) in kernel.buffers.iter().enumerate() {
            if let Some(mbarriers) = buffer.mbarriers {
                emit!(self, "tk::Ring<{}, {mbarriers}> ring{id};", buffer.slots);
                rings.push(id);
            }
        }
        if let Some(offset) = kernel.mailboxes {
            self.require(Feature::Multicast);
            emit!(self, "tk::Pair<{offset}> pair;");
        }
        // The producer makes the mbarriers, and need wait for nobody before it uses them.
        let waiters = self.plan.threads() + WARP_THREADS;
        emit!(self, "if (warp >= {warps}) {{");
        emit!(self, "if (warp == {warps}) {{");
        self.out.line("if (tk::elect()) {");
        (0..kernel.tensor_maps.len())
            .for_each(|map| emit!(self, "tk::prefetch_map({});", self.map_name(map)));
        rings.iter().for_each(|id| emit!(self, "ring{id}.init({warps});"));
        self.if_multicast("pair.init();");
        self.out.line("tk::mbarrier_publish();");
        self.out.close();
        self.out.line("tk::sync_warp();");
        emit!(self, "tk::named_arrive({START_BARRIER}, {waiters});");
        self.out.close();
        self.if_multicast("pair.meet();");
        occupancy
            .registers
            .inspect(|split| emit!(self, "tk::shrink_registers<{}>();", split.producer));
        emit!(self, "if (warp == {warps} && tk::elect()) {{");
        let consumers = (
            std::mem::replace(&mut self.definitions, Definitions::new(producer, &kernel.values)),
            std::mem::replace(&mut self.uses, producer.count_uses(&kernel.values)),
            std::mem::take(&mut self.epilogue),
            std::mem::replace(
                &mut self.axis_info,
                AxisAnalysis::of_block(producer, kernel, &self.plan.needs),
            ),
        );
        self.role = WarpRole::Producer;
        self.programs(producer);
        self.if_multicast("leave: pair.leave();");
        (self.definitions, self.uses, self.epilogue, self.axis_info) = consumers;
        self.role = WarpRole::Consumer;
        (self.registers, self.inlined, self.jumps) = Default::default();
        self.out.close();
        self.if_multicast(&format!("if (warp == {warps}) tk::sync_warp(), pair.meet();"));

        self.out.line("} else {");
        emit!(self, "tk::named_barrier({START_BARRIER}, {waiters});");
        self.if_multicast("pair.meet();");
        occupancy
            .registers
            .inspect(|split| emit!(self, "tk::grow_registers<{}>();", split.consumer));
        if kernel.body.any(&mut |op| op.kind == OpKind::PingPongWait) {
            self.out.line("if (warp >= 4) tk::ping_pong_arrive(warp);");
        }
        self.programs(&kernel.body);
        self.finish();
        self.out.close();
    }

    fn if_multicast(&mut self, line: &str) {
        self.kernel.mailboxes.inspect(|_| self.out.line(line));
    }

    fn programs(&mut self, body: &'a Block) {
        self.out.line("TK_ROLLED for (tk::Programs programs; programs.next(launch);) {");
        if self.role == WarpRole::Producer {
            self.if_multicast("pair.start_program();");
        }
        if body.any_exit(|exit| exit == Exit::Return) {
            self.out.line("{");
            self.block(body);
            self.out.close();
            emit!(self, "{}:;", self.next_program());
        } else {
            self.block(body);
        }
        self.out.close();
    }

    /// The label that a `return` goes to.
    pub(super) fn next_program(&self) -> &'static str {
        if self.role == WarpRole::Producer { "next_loads" } else { "next_program" }
    }

    /// The statements that end this thread at a fault.
    pub(super) fn stop(&self) -> String {
        match self.kernel.mailboxes {
            Some(_) if self.role == WarpRole::Producer => "goto leave;".to_owned(),
            _ => format!("{}return;", self.epilogue),
        }
    }

    /// What a thread must see through before it ends.
    pub(super) fn epilogue(kernel: &Kernel) -> String {
        let has = |test: fn(&OpKind) -> bool| kernel.body.any(&mut |op| test(&op.kind));
        let duties = [
            (has(|kind| *kind == OpKind::CpAsyncCommit), "tk::copy_wait<0>(); "),
            (has(|kind| matches!(kind, OpKind::WgmmaWait(_))), "tk::wgmma_wait<0>(); "),
            (has(|kind| *kind == OpKind::PingPongWait), "if (warp < 4) tk::ping_pong_wait(warp); "),
            (
                has(|kind| matches!(kind, OpKind::TmaStoreStaged { .. })),
                "tk::wait_for_staging<0>(); ",
            ),
        ];
        duties.iter().filter(|duty| duty.0).map(|duty| duty.1).collect()
    }

    pub(super) fn finish(&mut self) {
        if self.plan.target.has_wgmma && !self.epilogue.is_empty() {
            emit!(self, "{}", self.epilogue.trim_end());
        }
    }

    /// Among the threads that hold tiles.
    pub(super) fn barrier(&self) -> String {
        match self.kernel.producer {
            Some(_) => format!("tk::named_barrier({CONSUMER_BARRIER}, {});", self.plan.threads()),
            None => "tk::barrier();".to_owned(),
        }
    }
}
