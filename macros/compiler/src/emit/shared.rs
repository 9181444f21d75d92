//! Writes to buffers in shared memory, and reads of them.

use super::Emitter;
use super::expression::pack;
use super::number::bare;
use super::registers::Form;
use crate::codegen_plan::{Bit, Cursor};
use crate::headers::Feature;
use crate::ir::*;

/// `offset + start`.
pub(super) fn displaced(offset: &str, start: u32) -> String {
    if start == 0 { bare(offset).to_owned() } else { format!("{offset} + {start}") }
}

impl Emitter<'_> {
    /// Where a slot of a buffer starts.
    pub(super) fn slot_offset(&self, buffer: BufferId, slot: Value) -> String {
        let part = self.kernel.buffers[buffer].part;
        let buffer = &self.kernel.buffers[part.map_or(buffer, |part| part.ring)];
        let start = buffer.bytes().start + part.map_or(0, |part| part.start);
        match buffer.slots {
            1 => start.to_string(),
            _ => displaced(&format!("{} * {}", self.scalar(slot), buffer.slot_bytes()), start),
        }
    }

    pub(super) fn buffer_offset(&self, buffer: BufferId, slot: Value, cursor: &Cursor) -> String {
        format!("{} + {}", self.slot_offset(buffer, slot), self.within_slot(buffer, cursor))
    }

    /// How far an element lies from the first of its tile.
    pub(super) fn within_slot(&self, buffer: BufferId, cursor: &Cursor) -> String {
        let Buffer { swizzle, part, .. } = &self.kernel.buffers[buffer];
        let Some(part) = part.filter(|part| part.own_panel_bytes < part.panel_bytes) else {
            return cursor.combine(&swizzle.columns);
        };
        let (panel, within): (Vec<u32>, Vec<u32>) = (swizzle.columns.iter())
            .map(|column| (column / part.own_panel_bytes, column % part.own_panel_bytes))
            .unzip();
        format!("({} + {} * {})", cursor.combine(&within), cursor.combine(&panel), part.panel_bytes)
    }

    fn buffer_of(&self, tile: Value) -> BufferId {
        self.kernel.values.buffer(tile).expect("the verifier finds this tile in shared memory")
    }

    /// Where an element of the result of a `SharedTile` is.
    pub(super) fn shared_offset(&self, shared: &Op, cursor: &Cursor) -> String {
        self.buffer_offset(self.buffer_of(shared.result()), shared.slot(), cursor)
    }

    pub(super) fn store_shared(&mut self, op: &Op, buffer: BufferId) {
        let (slot, tile) = (op.slot(), op.value());
        let sweep = self.select.sweep(
            op.layout(),
            self.ty(tile).shape,
            &self.kernel.buffers[buffer].swizzle.vector_under(op.layout()),
        );
        let offset = self.buffer_offset(buffer, slot, &sweep.head());
        let vector = match self.kernel.buffers[buffer].is_tf32 {
            true => {
                self.require(Feature::Mma);
                pack(&format!("tk::round_tf32({})", self.element(tile, &sweep.cursor)), sweep.j)
            }
            false => self.vector(tile, &sweep.cursor, sweep.j),
        };
        self.out.each(
            &[sweep.i],
            &self.by_owner(op.layout(), &format!("tk::write_shared({offset}, {vector});")),
        );
    }

    pub(super) fn load_shared(&mut self, op: &Op) {
        let (result, buffer) = (op.result(), self.buffer_of(op.source()));
        let layout = self.kernel.values.layout(result);
        let vector = self.kernel.buffers[buffer].swizzle.vector_under(layout);
        let sweep = self.select.sweep(layout, self.ty(result).shape, &vector);
        let (target, vector) = (
            self.declare_as(result, &sweep.order, Form::Packed),
            self.vector(op.source(), &sweep.cursor, sweep.j),
        );
        self.out.each(
            &[sweep.i],
            &format!("{}.set({}, {vector});", target.name, target.index(&sweep.head())),
        );
    }

    /// The table is row-major. An index out of range has been reported, and wraps.
    pub(super) fn gather(&mut self, op: &Op, axis: usize) {
        let (table, indices) = op.table_and_indices();
        let shared = self.select.definitions.op(table).expect("a table is a `SharedTile`");
        let Type { element, shape } = self.ty(table);
        let picked = self.ty(indices).shape.axis_bits(axis);
        self.define(op.result(), |emitter, cursor| {
            let mut start = cursor.0.clone();
            start.splice(
                picked.start as usize..picked.end as usize,
                shape.axis_bits(axis).map(|_| Bit::ZERO),
            );
            let index = emitter.cast(indices, cursor, Element::I32);
            let (last, stride) = (shape.side(axis) - 1, element.bytes() << picked.start);
            format!(
                "tk::read_shared<{}>({} + ({index} & {last}) * {stride})[0]",
                element.name(),
                emitter.shared_offset(shared, &Cursor(start))
            )
        });
    }
}
