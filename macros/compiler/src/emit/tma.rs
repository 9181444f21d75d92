//! Loads and stores by TMA.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, bare};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::ir::*;
use crate::layout::{LANE_BITS, bits_of, mask_of};
use crate::ptxas::MAX_UNROLLED_MULTICAST_BOXES;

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
        format!("{}_map{map}", self.argument(self.kernel.tensor_maps[map].argument))
    }

    /// Declares the slot that a `TmaIssue` or a `ConsumerWait` gives.
    pub(super) fn take_slot(&mut self, op: &Op, call: &str) -> String {
        let name = self.name(op.result());
        emit!(self, "const i32 {name} = {call};");
        self.registers.insert(op.result(), Registers::new(name.clone(), &[], Form::Scalar));
        name
    }

    pub(super) fn tma_issue(&mut self, op: &Op, ring: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (buffer, description) = (&self.kernel.buffers[ring], &self.kernel.tensor_maps[map]);
        let slot =
            self.take_slot(op, &format!("ring{ring}.producer_acquire({})", buffer.swizzle.bytes()));
        let bits = buffer.swizzle.columns.len();
        let mut cursor = Cursor(vec![Bit::ZERO; bits]);
        let i = cursor.count("i", &bits_of(((1 << bits) - 1) & !covered(description, axes)));
        let origin =
            |&axis: &usize| format!("tk::coordinate({})", bare(&self.scalar(op.origin(axis))));
        let origins: Vec<String> = description.axes.iter().map(origin).collect();
        let coordinates = (origins.iter().zip(&description.axes))
            .map(|(origin, &axis)| moved(origin.clone(), &cursor.pick(&axes[axis])));
        let (to, full) =
            (self.buffer_offset(ring, op.result(), &cursor), format!("ring{ring}.full({slot})"));
        let (name, coordinates) = (self.map_name(map), coordinates.collect::<Vec<_>>().join(", "));
        let arguments = format!("{to}, {name}, {full}, {{{coordinates}}}");
        if self.kernel.mailboxes.is_none() {
            return self.out.each(&[i], &format!("tk::tma_load({arguments});"));
        }
        let origins = origins.join(", ");
        emit!(self, "const tk::Loader {slot}_loader = pair.choose<{map}>({full}, {{{origins}}});");
        let load = format!("pair.tma_load({slot}_loader, {arguments});");
        match i.count() {
            count if count > MAX_UNROLLED_MULTICAST_BOXES => {
                emit!(self, "TK_ROLLED for (i32 i = 0; i < {count}; i++) {load}")
            }
            _ => self.out.each(&[i], &load),
        }
    }

    /// Each warp stages a piece and starts its copy, and so on through the pieces that it holds.
    pub(super) fn tma_store(&mut self, op: &Op, staging: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (buffer, description) = (&self.kernel.buffers[staging], &self.kernel.tensor_maps[map]);
        let (tile, piece_bits) = (op.value(), covered(description, axes));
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

        let (offset, value) =
            (cursor.fix(j.name, 0).combine(&buffer.swizzle.columns), self.vector(tile, &cursor, j));
        let shape = format!(
            "{}, {}, {}",
            description.sides[down], description.sides[0], description.axes[down]
        );
        let (name, tensor) = (self.map_name(map), self.argument(description.argument));
        // NVRTC can refuse to unroll a loop of these, which puts the whole tile in local memory.
        for number in 0..piece.count() {
            self.out.line("{");
            emit!(
                self,
                "const i32 piece = {number}, staging = {} + {slot} * {};",
                buffer.bytes().start,
                buffer.swizzle.bytes()
            );
            emit!(self, "tk::wait_for_staging<{}>();", depth.count() - 1);
            self.out.each(&[i], &format!("tk::write_shared(staging + {offset}, {value});"));
            emit!(
                self,
                "tk::store_staged<{shape}>({name}, mapped >> {map} & 1, {tensor}, staging, {{{origins}}});"
            );
            self.out.close();
        }
    }
}

fn moved(origin: String, by: &Cursor) -> String {
    if by.is_zero() { origin } else { format!("{origin} + {}", by.number()) }
}
