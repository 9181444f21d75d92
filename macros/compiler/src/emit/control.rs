//! Branches, loops and assertions. Every condition is the same in all threads.

use super::Emitter;
use super::number::bare;
use super::registers::Registers;
use super::writer::emit;
use crate::codegen_plan::{Assertion, CONSUMER_BARRIER, CountedLoop, POLL_PERIOD, STRIP};
use crate::ir::*;

impl<'a> Emitter<'a> {
    pub(super) fn block(&mut self, block: &'a Block) {
        self.ops(block);
        let receivers = block.exit.receivers(&self.enclosing).to_vec();
        self.assign(&receivers, &block.outputs);
        let innermost_loop = self
            .enclosing
            .iter()
            .rev()
            .find(|target| target.is_loop)
            .and_then(|target| target.label);
        match block.exit {
            Exit::Yield => {}
            Exit::Return if self.kernel.has_producer() => {
                emit!(self, "goto next_program{};", self.label_suffix())
            }
            Exit::Return => emit!(self, "{}return;", self.epilogue()),
            Exit::Break(label) if innermost_loop == Some(label) => self.out.line("break;"),
            Exit::Continue(label) if innermost_loop == Some(label) => self.out.line("continue;"),
            exit => {
                emit!(self, "goto {};", self.jump_name(exit));
                self.jumps.push(exit);
            }
        }
    }

    /// Sets all the `receivers` at once.
    pub(super) fn assign(&mut self, receivers: &[Value], sources: &[Value]) {
        let mut copies = Vec::new();
        for (&receiver, &source) in receivers.iter().zip(sources) {
            let Some(target) = self.registers.get(receiver).cloned().filter(|_| receiver != source)
            else {
                continue;
            };
            let sweep = self.select.sweep_of(receiver);
            let mut expression = self.element(source, &sweep.cursor);
            if !self.select.is_settled(source) && self.enclosing.iter().any(|target| target.is_loop)
            {
                // It may read a variable that is about to change.
                let staged = Registers { name: format!("next_{}", target.name), ..target.clone() };
                self.out.line(&staged.declaration(self.ty(receiver).element));
                self.out.each(
                    &[sweep.i],
                    &format!("{} = {};", staged.at(&sweep.cursor), bare(&expression)),
                );
                expression = staged.at(&sweep.cursor);
            }
            copies
                .push((sweep.i, format!("{} = {};", target.at(&sweep.cursor), bare(&expression))));
        }
        copies.iter().for_each(|(i, copy)| self.out.each(&[*i], copy));
    }

    fn nested(&mut self, op: &Op, block: &'a Block) {
        self.enclosing.push(op.construct());
        self.block(block);
        self.enclosing.pop();
    }

    fn jump_name(&self, exit: Exit) -> String {
        let role = self.label_suffix();
        match exit {
            Exit::Continue(label) => format!("next{}{role}", label.0),
            Exit::Break(label) => format!("done{}{role}", label.0),
            Exit::Yield | Exit::Return => String::new(),
        }
    }

    fn land(&mut self, exit: Exit) {
        if self.jumps.contains(&exit) {
            emit!(self, "{}:;", self.jump_name(exit));
        }
    }

    pub(super) fn branch(&mut self, op: &'a Op) {
        op.results.iter().for_each(|&result| _ = self.declare(result));
        emit!(self, "if ({}) {{", bare(&self.scalar(op.condition())));
        if self.kernel.is_register_bound {
            let thread = self.select.thread;
            emit!(
                self,
                "const i32 {} = tk::thread_id_here() & {};",
                thread.name,
                thread.count() - 1
            );
        }
        self.nested(op, op.body());
        let otherwise = &op.blocks[1];
        if !otherwise.ops.is_empty()
            || !otherwise.outputs.is_empty()
            || otherwise.exit != Exit::Yield
        {
            self.out.line("} else {");
            self.nested(op, otherwise);
        }
        self.out.close();
    }

    pub(super) fn scope(&mut self, op: &'a Op, label: Label) {
        op.results.iter().for_each(|&result| _ = self.declare(result));
        self.out.line("{");
        self.nested(op, op.body());
        self.out.close();
        self.land(Exit::Break(label));
    }

    pub(super) fn strips(&mut self, op: &'a Op, bits: u32) {
        let (whole, part) = (self.declare(op.result()), op.body().outputs[0]);
        for dot in self.select.shared_accumulators(op) {
            self.accumulator(dot, &self.select.accumulator(dot));
        }
        // NVRTC can refuse to unroll a loop of so much, which puts the whole tile in local memory.
        for number in 0..1 << bits {
            self.out.line("{");
            emit!(self, "constexpr i32 {} = {number};", STRIP.name);
            self.ops(op.body());
            let sweep = self.select.sweep_of(part);
            let element = self.element(part, &sweep.cursor);
            self.out.each(&[sweep.i], &format!("{} = {element};", whole.at(&sweep.cursor)));
            self.out.close();
        }
    }

    fn start_carried(&mut self, op: &Op) {
        let (starts, params) = op.carried();
        for (&start, &param) in starts.iter().zip(params) {
            let sweep = self.select.sweep_of(param);
            let (target, first) =
                (self.declare(param).at(&sweep.cursor), self.element(start, &sweep.cursor));
            self.out.each(&[sweep.i], &format!("{target} = {};", bare(&first)));
            if self.select.pins_start(start, param) {
                self.out.each(&[sweep.i], &format!("tk::pin({target});"));
            }
        }
    }

    fn loop_body(&mut self, op: &'a Op, label: Label) {
        // A jump may not pass a declaration in its own scope.
        let is_jumped_to = op.body().any(&mut |inner| {
            inner.is_loop() && inner.body().any_exit(|exit| exit == Exit::Continue(label))
        });
        if is_jumped_to {
            self.out.line("{");
        }
        self.nested(op, op.body());
        if is_jumped_to {
            self.out.close();
            self.land(Exit::Continue(label));
        }
        self.out.close();
        self.land(Exit::Break(label));
    }

    pub(super) fn counted_loop(&mut self, op: &'a Op, label: Label) {
        self.start_carried(op);
        for (&result, &param) in op.results.iter().zip(op.carried().1) {
            self.registers
                .get(param)
                .cloned()
                .map(|variable| self.registers.insert(result, variable));
        }
        let (counter, range) = (self.name(op.counter()), op.range());
        let [start, end, step] =
            [range.start, range.end, range.step].map(|bound| self.scalar(bound));
        let CountedLoop { is_rolled, can_overflow, prefetching } = self.select.counted_loop(op);
        let advance = match can_overflow {
            true => format!("{counter} += tk::min({step}, {end} - {counter})"),
            false => format!("{counter} += {step}"),
        };
        let pragma = if is_rolled { "TK_ROLLED " } else { "" };
        prefetching.inspect(|dot| self.start_prefetch(dot));
        emit!(self, "{pragma}for (u64 {counter} = {start}; {counter} < {end}; {advance}) {{");
        self.loop_body(op, label);
        if let Some(dot) = prefetching {
            emit!(self, "if ({start} < {end}) {{");
            self.finish_prefetch(dot);
            self.out.close();
        }
    }

    pub(super) fn open_loop(&mut self, op: &'a Op, label: Label) {
        self.start_carried(op);
        op.results.iter().for_each(|&result| _ = self.declare(result));
        self.out.line("TK_ROLLED for (u32 iteration = 1;; iteration++) {");
        let voters = match self.kernel.has_producer() {
            true => format!("<{CONSUMER_BARRIER}, {}>", self.select.thread.count()),
            false => String::new(),
        };
        let has_fault = format!("tk::has_fault{voters}(launch, iteration)");
        emit!(self, "if (iteration % {POLL_PERIOD} == 0 && {has_fault}) {{ {} }}", self.stop());
        self.loop_body(op, label);
    }

    pub(super) fn assert(&mut self, op: &Op, fault: &Fault) {
        let (condition, report) = (op.condition(), self.report(fault.clone(), op.at));
        if !self.kernel.values.is_tile(condition) {
            return emit!(
                self,
                "if (TK_RARELY(!{})) {{ {report} {} }}",
                self.scalar(condition),
                self.stop()
            );
        }
        let Assertion { sweep, excuses, terms } = self.select.assertion(op);
        self.out.line("{");
        self.out.line("bool holds = true;");
        for (term, coverage) in terms {
            let cases =
                excuses.iter().chain([&term]).map(|&case| self.element(case, &sweep.cursor));
            let test = format!("holds &= {};", cases.collect::<Vec<_>>().join(" || "));
            let unless =
                coverage.map_or(String::new(), |all| format!("if (!({})) ", self.coverage(&all)));
            emit!(self, "{unless}{{");
            self.out.each(&[sweep.i], &test);
            self.out.close();
        }
        emit!(self, "if (!holds) {report}");
        self.out.close();
    }
}
