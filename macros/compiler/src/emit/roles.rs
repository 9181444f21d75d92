//! The frame of a Hopper kernel: its rings, its producer, and the loop over a block's programs.

use super::Emitter;
use super::cursor::Var;
use super::writer::emit;
use crate::analysis::Definitions;
use crate::ir::*;
use crate::layout::LANE_BITS;

impl<'a> Emitter<'a> {
    pub(super) fn warp(&self) -> Var {
        Var { name: "warp", bits: self.plan.thread_bits - LANE_BITS }
    }

    pub(super) fn with_producer(&mut self, producer: &'a Block) {
        let (kernel, warps) = (self.kernel, self.warp().count());
        let mut rings = Vec::new();
        for (id, buffer) in kernel.buffers.iter().enumerate() {
            if let Role::Received { barriers } = buffer.role {
                emit!(self, "tk::Ring<{}, {barriers}> ring{id};", buffer.slots);
                rings.push(id);
            }
        }
        let pair = kernel.hopper.pair;
        pair.inspect(|offset| emit!(self, "tk::Pair<{offset}> pair;"));
        // The producer makes the barriers, and need wait for nobody before it uses them.
        let waiters = self.plan.threads() + 32;
        emit!(self, "if (warp >= {warps}) {{");
        emit!(self, "if (warp == {warps}) {{");
        self.out.line("if (tk::elect()) {");
        (0..kernel.hopper.maps.len())
            .for_each(|map| emit!(self, "tk::prefetch_map({});", self.map_name(map)));
        rings.iter().for_each(|id| emit!(self, "ring{id}.init({warps});"));
        self.in_a_pair("pair.init();");
        self.out.line("tk::mbarrier_publish();");
        self.out.close();
        self.out.line("tk::sync_warp();");
        emit!(self, "tk::named_arrive(4, {waiters});");
        self.out.close();
        self.in_a_pair("pair.meet();");
        kernel
            .hopper
            .registers
            .inspect(|[count, _]| emit!(self, "tk::shrink_registers<{count}>();"));
        emit!(self, "if (warp == {warps} && tk::elect()) {{");
        let consumers = (
            std::mem::replace(&mut self.definitions, Definitions::new(producer, &kernel.values)),
            std::mem::replace(&mut self.uses, producer.count_uses(&kernel.values)),
            std::mem::take(&mut self.epilogue),
            std::mem::replace(
                &mut self.patterns,
                crate::analysis::Patterns::of_block(producer, kernel, &self.plan.needs),
            ),
        );
        self.is_producer = true;
        self.programs(producer);
        self.in_a_pair("leave: pair.leave();");
        (self.definitions, self.uses, self.epilogue, self.patterns) = consumers;
        (self.is_producer, self.registers, self.inlined, self.jumps) = Default::default();
        self.out.close();
        self.in_a_pair(&format!("if (warp == {warps}) tk::sync_warp(), pair.meet();"));

        self.out.line("} else {");
        emit!(self, "tk::named_barrier(4, {waiters});");
        self.in_a_pair("pair.meet();");
        kernel.hopper.registers.inspect(|[_, count]| emit!(self, "tk::grow_registers<{count}>();"));
        if kernel.body.any(&mut |op| op.kind == OpKind::TakeTurn) {
            self.out.line("if (warp >= 4) tk::pass_turn(warp);");
        }
        self.programs(&kernel.body);
        self.finish();
        self.out.close();
    }

    fn in_a_pair(&mut self, line: &str) {
        self.kernel.hopper.pair.inspect(|_| self.out.line(line));
    }

    fn programs(&mut self, body: &'a Block) {
        self.out.line("TK_ROLLED for (tk::Programs programs; programs.next(launch);) {");
        if self.is_producer {
            self.in_a_pair("pair.start_program();");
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
        if self.is_producer { "next_loads" } else { "next_program" }
    }

    /// The statements that end this thread at a fault.
    pub(super) fn stop(&self) -> String {
        match self.kernel.hopper.pair {
            Some(_) if self.is_producer => "goto leave;".to_owned(),
            _ => format!("{}return;", self.epilogue),
        }
    }

    /// What a thread must see through before it ends.
    pub(super) fn epilogue(kernel: &Kernel) -> String {
        let has = |test: fn(&OpKind) -> bool| kernel.body.any(&mut |op| test(&op.kind));
        let duties = [
            (has(|kind| *kind == OpKind::CommitCopies), "tk::copy_wait<0>(); "),
            (has(|kind| matches!(kind, OpKind::AwaitDots(_))), "tk::wgmma_wait<0>(); "),
            (has(|kind| *kind == OpKind::TakeTurn), "if (warp < 4) tk::take_turn(warp); "),
            (has(|kind| matches!(kind, OpKind::Send { .. })), "tk::await_boxes<0>(); "),
        ];
        duties.iter().filter(|duty| duty.0).map(|duty| duty.1).collect()
    }

    pub(super) fn finish(&mut self) {
        if self.plan.is_for_hopper && !self.epilogue.is_empty() {
            emit!(self, "{}", self.epilogue.trim_end());
        }
    }

    /// Among the threads that hold tiles.
    pub(super) fn barrier(&self) -> String {
        match self.kernel.hopper.producer {
            Some(_) => format!("tk::named_barrier(1, {});", self.plan.threads()),
            None => "tk::barrier();".to_owned(),
        }
    }

    /// Lets `wgmma` see what this thread has put in shared memory, after the next barrier.
    pub(super) fn publish_to_wgmma(&mut self) {
        let is_ours = |operand: &Value| {
            let buffer = self.definitions.buffer(*operand).map(|id| &self.kernel.buffers[id]);
            buffer.is_some_and(|buffer| !matches!(buffer.role, Role::Received { .. }))
        };
        if self.kernel.body.any(&mut |op| op.is_async_dot() && op.operands.iter().any(is_ours)) {
            self.out.line("tk::async_fence();");
        }
    }
}
