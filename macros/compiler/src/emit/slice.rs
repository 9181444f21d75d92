//! Slices and concatenations of aligned powers of two.

use super::Emitter;
use super::number::bare;
use super::registers::Form;
use super::shared::displaced;
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, Slicing, THREAD};
use crate::ir::*;
use crate::layout::LANE_BITS;

impl Emitter<'_> {
    pub(super) fn slice(&mut self, op: &Op, axis: usize, start: usize) {
        let (source, result, thread) = (op.source(), op.result(), self.select.thread);
        let Slicing { threads, holder, staging } =
            Slicing::of(op, axis, start, &self.select.definitions, thread.bits);
        let (whole, part) = (self.ty(source).shape, self.ty(result).shape);
        // Each thread reads the registers in which the holders have the slice.
        let fixed = whole.axis_bits(axis).zip(0..).skip(part.side_bits(axis) as usize);
        let fixed = fixed.map(|(bit, power)| match op.layout().thread_bit(bit) {
            Some(from) if threads >> from & 1 != 0 => thread.bit(from),
            _ => Bit { is_inverted: start >> power & 1 != 0, ..Bit::ZERO },
        });
        let (fixed, at) = (Vec::from_iter(fixed), part.axis_bits(axis).end as usize);
        let within = |cursor: &Cursor| Cursor([&cursor.0[..at], &fixed, &cursor.0[at..]].concat());

        let Some((swizzle, vector)) = staging else {
            let lane = format!("({THREAD} & {}) | {holder}", (1 << LANE_BITS) - 1 - threads);
            return self.define(result, |emitter, cursor| {
                let own = emitter.element(source, &within(cursor));
                if threads == 0 { own } else { format!("tk::shuffle({}, {lane})", bare(&own)) }
            });
        };
        let sweep = self.select.sweep(self.kernel.values.layout(result), part, &vector);
        let offset = displaced(&sweep.head().combine(&swizzle.columns), op.scratch.start);
        let (tested, own) = (
            threads | op.layout().copy_mask(thread.bits),
            self.vector(source, &within(&sweep.cursor), sweep.j),
        );
        let write =
            format!("if (({THREAD} & {tested}) == {holder}) tk::write_shared({offset}, {own});");
        self.out.each(&[sweep.i], &write);
        emit!(self, "{}", self.barrier());
        let read = format!(
            "{} = tk::read_shared<{}, {}>({offset})[{}];",
            self.declare_as(result, &sweep.order, Form::Array).at(&sweep.cursor),
            self.ty(result).element.name(),
            sweep.j.count(),
            Cursor(sweep.j.all()).number()
        );
        self.out.each(&[sweep.i, sweep.j], &read);
    }

    pub(super) fn concat(&mut self, op: &Op, axis: usize) {
        let top = self.ty(op.result()).shape.axis_bits(axis).end - 1;
        self.define(op.result(), |emitter, cursor| {
            let mut within = cursor.clone();
            within.0.remove(top as usize);
            let [first, second] = [0, 1].map(|half| emitter.element(op.operands[half], &within));
            format!("({} ? {second} : {first})", cursor.pick(&[top]).number())
        });
    }
}
