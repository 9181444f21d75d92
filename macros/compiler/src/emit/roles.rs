//! The frame of a Hopper kernel: its rings, its producer, and the loop over a block's programs.

use std::mem::replace;

use super::Emitter;
use super::cursor::{THREAD, Var};
use super::writer::emit;
use crate::analysis::{AxisAnalysis, Definitions, has_uneven_rows};
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::LANE_BITS;
use crate::plan::Plan;
use crate::target::WARP_THREADS;

/// The named barriers. 0 is the whole block's, and `hopper.cuh` takes 2 and 3 for ping-pong.
pub(super) const CONSUMER_BARRIER: u32 = 1;
const START_BARRIER: u32 = 4;

impl<'a> Emitter<'a> {
    pub(super) fn warp(&self) -> Var {
        Var { name: "warp", bits: self.plan.thread_bits - LANE_BITS }
    }

    /// `plans` are those of the roles.
    pub(super) fn with_producers(&mut self, plans: &'a [Plan], occupancy: Occupancy) {
        let (kernel, warps) = (self.kernel, self.warp().count());
        let copying_warps: u32 =
            kernel.producers.iter().map(|each| each.threads / WARP_THREADS).sum();
        let helpers: u32 =
            kernel.producers.iter().map(|each| each.threads.div_ceil(WARP_THREADS)).sum();
        let mut inits = Vec::new();
        for (id, buffer) in kernel.buffers.iter().enumerate() {
            if let Some(mbarriers) = buffer.mbarriers {
                emit!(self, "tk::Ring<{}, {mbarriers}> ring{id};", buffer.slots);
                let fillers = if buffer.kind == BufferKind::TmaRing { 1 } else { copying_warps };
                inits.push(format!("ring{id}.init({fillers}, {warps});"));
            }
        }
        let queue = kernel.queue.expect("a kernel with a producer has a queue");
        emit!(self, "tk::Programs<{queue}, {}> programs;", has_uneven_rows(kernel));
        inits.push(format!("programs.init({});", warps + copying_warps));
        if let Some(offset) = kernel.mailboxes {
            self.require(Feature::Multicast);
            emit!(self, "tk::Pair<{offset}> pair;");
            inits.push("pair.init();".to_owned());
        }
        // The producer makes the mbarriers, and alone need wait for nobody before it uses them.
        let waiters = self.plan.threads() + helpers * WARP_THREADS;
        emit!(self, "if (warp >= {warps}) {{");
        emit!(self, "if (warp == {warps}) {{");
        self.out.line("if (tk::elect()) {");
        inits.iter().for_each(|init| self.out.line(init));
        self.out.line("tk::mbarrier_publish();");
        for map in (0..kernel.tensor_maps.len())
            .filter(|&map| kernel.tensor_maps[map].purpose != Purpose::Prefetch)
        {
            emit!(self, "tk::prefetch_map({});", self.map_name(map));
        }
        self.out.close();
        self.out.line("tk::sync_warp();");
        emit!(self, "tk::named_arrive({START_BARRIER}, {waiters});");
        self.out.close();
        if helpers > 1 {
            emit!(
                self,
                "else if (warp < {}) tk::named_barrier({START_BARRIER}, {waiters});",
                warps + helpers
            );
        }
        self.if_multicast("pair.meet();");
        occupancy
            .registers
            .inspect(|split| emit!(self, "tk::shrink_registers<{}>();", split.producer));
        // The last comes first: ptxas takes whatever follows the single thread to be divergent.
        let mut first = warps + helpers;
        for (producer, plan) in kernel.producers.iter().zip(plans).rev() {
            first -= producer.threads.div_ceil(WARP_THREADS);
            self.producer(producer, plan, first, first == warps);
            if first > warps {
                self.out.line("else");
            }
        }
        self.if_multicast(&format!("if (warp == {warps}) tk::sync_warp(), pair.meet();"));

        self.out.line("} else {");
        emit!(self, "tk::named_barrier({START_BARRIER}, {waiters});");
        self.if_multicast("pair.meet();");
        occupancy
            .registers
            .inspect(|split| emit!(self, "tk::grow_registers<{}>();", split.consumer));
        if kernel.body.any(&mut |op| op.kind == OpKind::PingPongWait) {
            self.out.line("if (warp >= 4) tk::ping_pong_arrive(launch, warp);");
        }
        self.out.line("TK_EACH_PROGRAM(programs.next()) {");
        self.program(&kernel.body);
        self.finish();
        self.out.close();
    }

    /// Its warps start at `first`. One that `leads` takes the programs from the queue.
    fn producer(
        &mut self,
        Producer { threads, program }: &'a Producer,
        plan: &'a Plan,
        first: u32,
        leads: bool,
    ) {
        let kernel = self.kernel;
        let consumers = (
            replace(&mut self.definitions, Definitions::new(program, &kernel.values)),
            replace(&mut self.uses, program.count_uses(&kernel.values)),
            replace(&mut self.axis_info, AxisAnalysis::of_block(program, kernel, &plan.needs)),
            replace(&mut self.plan, plan),
            replace(&mut self.thread, Var { name: THREAD, bits: plan.thread_bits }),
            replace(&mut self.role, WarpRole::Producer(*threads)),
        );
        if *threads == 1 {
            emit!(self, "if (warp == {first} && tk::elect()) {{");
            self.out.line("TK_ROLLED while (programs.take<false>(launch)) {");
            self.if_multicast("pair.start_program();");
        } else {
            emit!(self, "if (warp >= {first} && warp < {}) {{", first + threads / WARP_THREADS);
            emit!(self, "const i32 {THREAD} = tk::thread_id() & {};", threads - 1);
            if leads {
                emit!(self, "const bool is_first_warp = warp == {first};");
            }
            emit!(
                self,
                "TK_EACH_PROGRAM(programs.next({})) {{",
                if leads { "launch, is_first_warp" } else { "" }
            );
        }
        self.program(program);
        emit!(self, "leave{}:", self.label_suffix());
        if leads {
            self.by_first_warp(|emitter| {
                emitter.by_one_lane(|emitter| emitter.out.line("programs.leave(launch);"))
            });
            self.if_multicast("pair.leave();");
        }
        if *threads > 1 {
            self.out.line("tk::copy_commit(), tk::copy_wait<0>();");
        }
        self.out.close();
        (self.definitions, self.uses, self.axis_info, self.plan, self.thread, self.role) =
            consumers;
        (self.registers, self.inlined, self.jumps) = Default::default();
    }

    /// Prints what the producer's first warp does for all. It stays converged, so that ptxas can
    /// keep using uniform registers.
    pub(super) fn by_first_warp(&mut self, print: impl FnOnce(&mut Self)) {
        self.among_many("is_first_warp", print);
    }

    /// Prints what one lane does for its warp.
    pub(super) fn by_one_lane(&mut self, print: impl FnOnce(&mut Self)) {
        self.among_many("tk::elect()", print);
    }

    fn among_many(&mut self, condition: &str, print: impl FnOnce(&mut Self)) {
        if self.role == WarpRole::Producer(1) {
            return print(self);
        }
        emit!(self, "if ({condition}) {{");
        print(self);
        self.out.close();
    }

    fn if_multicast(&mut self, line: &str) {
        self.kernel.mailboxes.inspect(|_| self.out.line(line));
    }

    /// The body of the loop over a block's programs, and its end.
    fn program(&mut self, body: &'a Block) {
        if body.any_exit(|exit| exit == Exit::Return)
            || body.ops.iter().any(|op| op.kind == OpKind::ProducerDone)
        {
            self.out.line("{");
            self.block(body);
            self.out.close();
            emit!(self, "next_program{}:;", self.label_suffix());
        } else {
            self.block(body);
        }
        self.out.close();
    }

    /// A label's scope is the whole function, in which each role repeats the control flow.
    pub(super) fn label_suffix(&self) -> &'static str {
        match self.role {
            WarpRole::Producer(1) => "_loading",
            WarpRole::Producer(_) => "_copying",
            WarpRole::Consumer => "",
        }
    }

    /// The statements that follow a fault.
    pub(super) fn stop(&self) -> String {
        match self.role {
            WarpRole::Producer(_) => format!("goto leave{};", self.label_suffix()),
            // The block's next program may use the shared memory that copies are still filling.
            WarpRole::Consumer if self.is_producer_done => {
                let has_copies = self.kernel.body.any(&mut |op| op.kind == OpKind::CpAsyncCommit);
                let copies = if has_copies { "tk::copy_wait<0>(); " } else { "" };
                format!("{copies}tk::wgmma_wait<0>(); goto next_program;")
            }
            WarpRole::Consumer => format!("{}return;", self.epilogue),
        }
    }

    /// What a thread must see through before it ends.
    pub(super) fn epilogue(kernel: &Kernel) -> String {
        let has = |test: fn(&OpKind) -> bool| kernel.body.any(&mut |op| test(&op.kind));
        let duties = [
            (has(|kind| *kind == OpKind::CpAsyncCommit), "tk::copy_wait<0>(); "),
            (has(|kind| matches!(kind, OpKind::WgmmaWait { .. })), "tk::wgmma_wait<0>(); "),
            (
                has(|kind| *kind == OpKind::PingPongWait),
                "if (warp < 4) tk::ping_pong_wait(launch, warp); ",
            ),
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
        match self.kernel.has_producer() {
            true => format!("tk::named_barrier({CONSUMER_BARRIER}, {});", self.plan.threads()),
            false => "tk::barrier();".to_owned(),
        }
    }
}
