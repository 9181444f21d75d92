//! The IR as text, which the parser reads back without loss.
//!
//! An operation is a line: `%7.sum: f32[64] = map Add %5 %6 @3`, whose `@3` is its [`Location`].
//! The text holds no file names or line numbers. `{:#}` repeats each value's name where it is used.

use std::fmt::{self, Write};

use super::parse::is_word;
use super::syntax::Syntax;
use super::*;

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer =
            Printer { values: &self.values, names_uses: f.alternate(), out: String::new() };
        printer.kernel(self);
        f.write_str(&printer.out)
    }
}

impl fmt::Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.write_str(&text)
    }
}

struct Printer<'a> {
    values: &'a Values,
    names_uses: bool,
    out: String,
}

impl Printer<'_> {
    fn kernel(&mut self, kernel: &Kernel) {
        self.out.push_str("kernel ");
        kernel.name.print(&mut self.out);
        self.out.push(' ');
        kernel.options.print(&mut self.out);
        (kernel.stage != Stage::Tile).then_some(kernel.stage).print_field("stage", &mut self.out);
        kernel.queue.print_field("queue", &mut self.out);
        kernel.mailboxes.print_field("mailboxes", &mut self.out);
        kernel.is_register_bound.print_field("is_register_bound", &mut self.out);
        kernel.values.len().print_field("values", &mut self.out);
        kernel.values.labels().print_field("labels", &mut self.out);
        self.out.push('\n');
        self.declarations("argument", &kernel.arguments);
        self.declarations("buffer", &kernel.buffers);
        self.declarations("tensor_map", &kernel.tensor_maps);
        if let Some(occupancy) = &kernel.occupancy {
            self.out.push_str("occupancy ");
            occupancy.print(&mut self.out);
            self.out.push('\n');
        }
        for Producer { threads, program } in &kernel.producers {
            self.out.push_str("producer");
            (*threads > 1).then_some(*threads).print_field("threads", &mut self.out);
            self.block(program, 0);
            self.out.push('\n');
        }
        self.out.push_str("body");
        self.block(&kernel.body, 0);
        self.out.push('\n');
    }

    fn declarations(&mut self, word: &str, items: &[impl Syntax]) {
        for (position, item) in items.iter().enumerate() {
            _ = write!(self.out, "{word} {position} ");
            item.print(&mut self.out);
            self.out.push('\n');
        }
    }

    fn block(&mut self, block: &Block, depth: usize) {
        self.out.push_str(if block.params.is_empty() { " {" } else { " { " });
        self.definitions(&block.params);
        for op in &block.ops {
            self.new_line(depth + 1);
            self.op(op, depth + 1);
        }
        if block.exit != Exit::Yield || !block.outputs.is_empty() {
            self.new_line(depth + 1);
            block.exit.print(&mut self.out);
            self.uses(&block.outputs);
        }
        self.new_line(depth);
        self.out.push('}');
    }

    fn op(&mut self, op: &Op, depth: usize) {
        if !op.results.is_empty() {
            self.definitions(&op.results);
            self.out.push_str(" = ");
        }
        op.kind.print(&mut self.out);
        self.uses(&op.operands);
        op.layout.print_field("layout", &mut self.out);
        if op.scratch != (0..0) {
            op.scratch.print_field("scratch", &mut self.out);
        }
        if op.at.0 != 0 {
            _ = write!(self.out, " @{}", op.at.0);
        }
        for block in &op.blocks {
            self.block(block, depth);
        }
    }

    fn definitions(&mut self, values: &[Value]) {
        for (position, &value) in values.iter().enumerate() {
            if position > 0 {
                self.out.push_str(", ");
            }
            self.named(value);
            let info = &self.values[value];
            self.out.push_str(": ");
            info.ty.print(&mut self.out);
            if info.space != Space::Registers {
                self.out.push(' ');
                info.space.print(&mut self.out);
            }
            if info.interval != Interval::of(info.ty.element) {
                info.interval.print_field("in", &mut self.out);
            }
            info.layout.print_field("layout", &mut self.out);
        }
    }

    fn uses(&mut self, values: &[Value]) {
        for &value in values {
            self.out.push(' ');
            if self.names_uses { self.named(value) } else { value.print(&mut self.out) }
        }
    }

    fn named(&mut self, value: Value) {
        value.print(&mut self.out);
        if let Some(name) = &self.values[value].name {
            self.out.push('.');
            if !name.is_empty() && name.bytes().all(is_word) {
                self.out.push_str(name);
            } else {
                name.to_string().print(&mut self.out);
            }
        }
    }

    fn new_line(&mut self, depth: usize) {
        self.out.push('\n');
        for _ in 0..depth {
            self.out.push_str("  ");
        }
    }
}
