//! Loads and stores by the copy engine.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, bare};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::ir::*;
use crate::layout::{LANE_BITS, bits_of, mask_of};
use crate::output::TensorMap;

/// The element bits that one copy covers.
fn covered(map: &TensorMap, axes: &[Vec<u32>]) -> u32 {
    mask_of(
        map.axes
            .iter()
            .zip(&map.sides)
            .flat_map(|(&axis, side)| axes[axis][..side.ilog2() as usize].iter().copied()),
    )
}

impl Emitter<'_> {
    pub(super) fn map_name(&self, map: usize) -> String {
        format!("{}_map{map}", self.argument(self.kernel.hopper.maps[map].argument))
    }

    /// Declares the slot that a `Receive` gives.
    pub(super) fn take_slot(&mut self, op: &Op, call: &str) -> String {
        let name = self.name(op.results[0]);
        emit!(self, "const i32 {name} = {call};");
        self.registers.insert(op.results[0], Registers::new(name.clone(), &[], Form::Scalar));
        name
    }

    /// The producer's side of a `Receive`.
    pub(super) fn start_load(&mut self, op: &Op, ring: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (buffer, description) = (&self.kernel.buffers[ring], &self.kernel.hopper.maps[map]);
        let slot = self.take_slot(op, &format!("ring{ring}.reserve({})", buffer.swizzle.bytes()));
        let bits = buffer.swizzle.columns.len();
        let mut cursor = Cursor(vec![Bit::ZERO; bits]);
        let i = cursor.count("i", &bits_of(((1 << bits) - 1) & !covered(description, axes)));
        let coordinate = |&axis: &usize| {
            let origin = format!("tk::coordinate({})", bare(&self.scalar(op.operands[axis])));
            moved(origin, &cursor.pick(&axes[axis]))
        };
        let coordinates = description.axes.iter().map(coordinate).collect::<Vec<_>>().join(", ");
        let to = self.buffer_offset(ring, op.results[0], &cursor);
        self.out.each(
            &[i],
            &format!(
                "tk::box_load({to}, {}, ring{ring}.landed({slot}), {{{coordinates}}});",
                self.map_name(map)
            ),
        );
    }

    /// Each warp stages a piece and starts its copy, and so on through the pieces that it holds.
    pub(super) fn send(&mut self, op: &Op, staging: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (buffer, description) = (&self.kernel.buffers[staging], &self.kernel.hopper.maps[map]);
        let (tile, piece_bits) = (op.operands[axes.len()], covered(description, axes));
        let bits = self.ty(tile).shape.bits();
        let vector = super::shared::vector_bits(&buffer.swizzle, op.layout);
        let registers = op.layout.register_mask(bits) & !mask_of(vector.iter().copied());
        let mut cursor = Cursor::first(op.layout, bits, self.thread);
        let (j, i) =
            (cursor.count("j", &vector), cursor.count("i", &bits_of(registers & piece_bits)));
        let piece = cursor.count("piece", &bits_of(registers & !piece_bits));
        let depth =
            Var { bits: piece.bits.min((buffer.slots >> self.warp().bits).ilog2()), ..piece };
        let slot =
            Cursor([&piece.all()[..depth.bits as usize], &self.warp().all()].concat()).number();
        let corner = Cursor(
            cursor
                .0
                .iter()
                .zip(0..)
                .map(|(&bit, at)| match bit.source {
                    _ if piece_bits >> at & 1 != 0 => Bit::ZERO,
                    Some((var, from)) if var == self.thread => self.warp().bit(from - LANE_BITS),
                    _ => bit,
                })
                .collect(),
        );
        let origins = axes
            .iter()
            .zip(&op.operands)
            .map(|(bits, &origin)| moved(self.scalar(origin), &corner.pick(bits)));
        let origins = origins.collect::<Vec<_>>().join(", ");
        let down = (1..description.axes.len()).find(|&at| description.sides[at] > 1).unwrap_or(1);

        self.out.open_each(piece);
        emit!(self, "const i32 staging = {} + {slot} * {};", buffer.offset, buffer.swizzle.bytes());
        emit!(self, "tk::await_boxes<{}>();", depth.count() - 1);
        let (offset, value) =
            (cursor.fix(j.name, 0).combine(&buffer.swizzle.columns), self.vector(tile, &cursor, j));
        self.out.each(&[i], &format!("tk::write_shared(staging + {offset}, {value});"));
        let shape = format!(
            "{}, {}, {}",
            description.sides[down], description.sides[0], description.axes[down]
        );
        let tensor = self.argument(description.argument);
        emit!(
            self,
            "tk::store_box<{shape}>({}, mapped >> {map} & 1, {tensor}, staging, {{{origins}}});",
            self.map_name(map)
        );
        self.out.close();
    }
}

fn moved(origin: String, by: &Cursor) -> String {
    match by.number() {
        zero if zero == "0" => origin,
        distance => format!("{origin} + {distance}"),
    }
}
