//! The frame of a Hopper kernel: its rings, its producer, and the loop over a block's programs.

use super::Emitter;
use super::writer::emit;
use crate::codegen_plan::{CONSUMER_BARRIER, Duties, Ring, Roles, START_BARRIER, Selector, THREAD};
use crate::headers::Feature;
use crate::ir::*;
use crate::target::WARP_THREADS;

impl<'a> Emitter<'a> {
    pub(super) fn with_producers(&mut self, roles: &Roles, producers: &'a [Selector<'a>]) {
        let &Roles { consumer_warps: warps, producer_warps, registers, ref queue, .. } = roles;
        let (kernel, mut inits) = (self.kernel, Vec::new());
        for Ring { buffer, slots, offset, fillers } in &roles.rings {
            emit!(self, "tk::Ring<{slots}, {offset}> ring{buffer};");
            inits.push(format!("ring{buffer}.init({fillers}, {warps});"));
        }
        for (guest, host) in &roles.guests {
            emit!(self, "auto& ring{guest} = ring{host};");
        }
        emit!(self, "tk::Programs<{}, {}> programs;", queue.offset, queue.has_uneven_rows);
        inits.push(format!("programs.init({});", queue.readers));
        if let Some(offset) = kernel.mailboxes {
            self.require(Feature::Multicast);
            emit!(self, "tk::Pair<{offset}> pair;");
            inits.push("pair.init();".to_owned());
        }
        // The producer makes the mbarriers, and alone need wait for nobody before it uses them.
        let waiters = (warps + producer_warps) * WARP_THREADS;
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
        if producer_warps > 1 {
            emit!(
                self,
                "else if (warp < {}) tk::unaligned_barrier({START_BARRIER}, {waiters});",
                warps + producer_warps
            );
        }
        self.if_multicast("pair.meet();");
        registers.inspect(|split| emit!(self, "tk::shrink_registers<{}>();", split.producer));
        self.follow_earlier_launch();
        // The last comes first: ptxas takes whatever follows the single thread to be divergent.
        for (producer, &first) in producers.iter().zip(&roles.first_warps).rev() {
            self.producer(producer, first, first == warps);
            if first > warps {
                self.out.line("else");
            }
        }
        self.if_multicast(&format!("if (warp == {warps}) tk::sync_warp(), pair.meet();"));

        self.out.line("} else {");
        emit!(self, "tk::unaligned_barrier({START_BARRIER}, {waiters});");
        self.if_multicast("pair.meet();");
        registers.inspect(|split| emit!(self, "tk::grow_registers<{}>();", split.consumer));
        self.follow_earlier_launch();
        if self.duties.ping_pong {
            self.out.line("if (warp >= 4) tk::ping_pong_arrive(launch, warp);");
        }
        self.out.line("TK_EACH_PROGRAM(programs.next()) {");
        self.program(&kernel.body);
        self.finish();
        self.out.close();
    }

    /// Its warps start at `first`. One that `leads` takes the programs from the queue.
    fn producer(&mut self, producer: &'a Selector<'a>, first: u32, leads: bool) {
        let (consumers, threads) =
            (std::mem::replace(&mut self.select, producer), producer.thread.count());
        if threads == 1 {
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
        self.program(producer.program);
        emit!(self, "leave{}:", self.label_suffix());
        if leads {
            self.by_first_warp(|emitter| {
                emitter.by_one_lane(|emitter| emitter.out.line("programs.leave(launch);"))
            });
            self.if_multicast("pair.leave();");
        }
        if threads > 1 {
            self.out.line("tk::copy_commit(), tk::copy_wait<0>();");
        }
        self.out.close();
        self.select = consumers;
        (self.registers, self.jumps) = Default::default();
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
        if self.select.role == WarpRole::Producer(1) {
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
        match self.select.role {
            WarpRole::Producer(1) => "_loading",
            WarpRole::Producer(_) => "_copying",
            WarpRole::Consumer => "",
        }
    }

    /// The statements that follow a fault.
    pub(super) fn stop(&self) -> String {
        match self.select.role {
            WarpRole::Producer(_) => format!("goto leave{};", self.label_suffix()),
            // The block's next program may use the shared memory that copies are still filling.
            WarpRole::Consumer if self.is_producer_done => {
                let copies = if self.duties.copies { "tk::copy_wait<0>(); " } else { "" };
                format!("{copies}tk::wgmma_wait<0>(); goto next_program;")
            }
            WarpRole::Consumer => format!("{}return;", self.epilogue()),
        }
    }

    /// What a thread must see through before it ends.
    pub(super) fn epilogue(&self) -> String {
        let Duties { copies, wgmmas, ping_pong, tma_stores } = self.duties;
        let statements = [
            (copies, "tk::copy_wait<0>(); "),
            (wgmmas, "tk::wgmma_wait<0>(); "),
            (ping_pong, "if (warp < 4) tk::ping_pong_wait(launch, warp); "),
            (tma_stores, "tk::wait_for_staging<0>(); "),
        ];
        statements.iter().filter(|duty| duty.0).map(|duty| duty.1).collect()
    }

    pub(super) fn finish(&mut self) {
        if self.duties != Duties::default() {
            emit!(self, "{}", self.epilogue().trim_end());
        }
    }

    /// Among the threads that hold tiles.
    pub(super) fn barrier(&self) -> String {
        match self.kernel.has_producer() {
            true => {
                format!("tk::named_barrier({CONSUMER_BARRIER}, {});", self.select.thread.count())
            }
            false => "tk::barrier();".to_owned(),
        }
    }
}
