//! Loads and stores by TMA.

use super::Emitter;
use super::number::bare;
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::codegen_plan::{Copies, Cursor, StagedStore};
use crate::headers::Feature;
use crate::ir::*;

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
        self.by_first_warp(|emitter| {
            let slot = emitter.take_slot(op, &format!("ring{ring}.producer_acquire()"));
            emitter.by_one_lane(|emitter| emitter.issue(op, &slot, ring, map, axes));
        });
    }

    fn issue(&mut self, op: &Op, slot: &str, ring: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (bytes, part) =
            (self.kernel.buffers[ring].slot_bytes(), self.kernel.buffers[ring].part);
        emit!(self, "tk::mbarrier_expect(ring{ring}.full({slot}), {bytes});");
        let (Copies { cursor, i, are_many }, axes) = match part {
            Some(part) => self.select.panel_copies(map, part.panels),
            None => (self.select.copies(map, axes), axes.to_vec()),
        };
        let to = match part {
            Some(part) => {
                format!("{} + i * {}", self.slot_offset(ring, op.result()), part.panel_bytes)
            }
            None => self.buffer_offset(ring, op.result(), &cursor),
        };
        let (full, count) =
            (format!("ring{ring}.full({slot})"), part.map_or(i.count(), |part| part.panels));
        let each = |emitter: &mut Self, load: &str| match part {
            Some(_) => emit!(emitter, "TK_UNROLL for (i32 i = 0; i < {count}; i++) {load}"),
            None => emitter.out.each(&[i], load),
        };
        let (name, coordinates) = (self.map_name(map), self.coordinates(op, map, &axes, &cursor));
        let arguments = format!("{to}, {name}, {full}, {{{coordinates}}}");
        if self.kernel.mailboxes.is_none() {
            return each(self, &format!("tk::tma_load({arguments});"));
        }
        // On a clipped axis the first copy would not show where the box ends.
        let mut identity = self.origins(op, map);
        identity.extend(self.room(op, map));
        let identity = identity.join(", ");
        emit!(
            self,
            "const tk::Loader {slot}_loader = pair.choose<{ring}>({full}, {{{identity}}});"
        );
        let load = format!("pair.tma_load({slot}_loader, {arguments});");
        match are_many {
            true => emit!(self, "TK_ROLLED for (i32 i = 0; i < {count}; i++) {load}"),
            false => each(self, &load),
        }
    }

    pub(super) fn tma_prefetch(&mut self, op: &Op, map: usize, axes: &[Vec<u32>]) {
        let Copies { cursor, i, .. } = self.select.copies(map, axes);
        let (name, coordinates) = (self.map_name(map), self.coordinates(op, map, axes, &cursor));
        let each = format!("TK_ROLLED for (i32 i = 0; i < {}; i++)", i.count());
        let line =
            format!("if (mapped >> {map} & 1) {each} tk::tma_prefetch({name}, {{{coordinates}}});");
        self.by_first_warp(|emitter| emitter.by_one_lane(|emitter| emitter.out.line(&line)));
    }

    /// Where a box starts, in the order of its map's axes.
    fn origins(&self, op: &Op, map: usize) -> Vec<String> {
        let origin =
            |&axis: &usize| format!("tk::coordinate({})", bare(&self.scalar(op.origin(axis))));
        self.kernel.tensor_maps[map].axes.iter().map(origin).collect()
    }

    fn room(&self, op: &Op, map: usize) -> Option<String> {
        let TensorMap { axes, clipped, .. } = &self.kernel.tensor_maps[map];
        clipped.map(|_| format!("tk::coordinate({})", bare(&self.scalar(op.room(axes.len())))))
    }

    /// The coordinates of the copy that starts at `cursor`.
    fn coordinates(&self, op: &Op, map: usize, axes: &[Vec<u32>], cursor: &Cursor) -> String {
        let description = &self.kernel.tensor_maps[map];
        let (mut all, mut last) = (Vec::new(), None);
        for ((origin, &axis), side) in
            self.origins(op, map).into_iter().zip(&description.axes).zip(&description.sides)
        {
            let by = cursor.pick(&axes[axis]);
            all.push(match self.room(op, map).filter(|_| description.clipped == Some(axis)) {
                Some(room) => {
                    let rows = format!("tk::clamp({room} - {}, 0, {side})", by.number());
                    last = Some(format!("{} + {rows}, i32(tk::FAR)", moved(origin, &by)));
                    format!("i32(tk::FAR) - {rows}")
                }
                None => moved(origin, &by),
            });
        }
        all.extend(last);
        all.join(", ")
    }

    pub(super) fn tma_store(&mut self, op: &Op, staging: BufferId, map: usize, axes: &[Vec<u32>]) {
        let (buffer, description) = (&self.kernel.buffers[staging], &self.kernel.tensor_maps[map]);
        let StagedStore { cursor, piece, i, j, corner, down, slots, slot_bytes } =
            self.select.staged_store(op, staging, map, axes);
        let turn = if self.select.counts_pieces() { "pieces++" } else { "piece" };
        let origins = axes
            .iter()
            .zip(&op.operands)
            .map(|(bits, &origin)| moved(self.scalar(origin), &corner.pick(bits)));
        let origins = origins.collect::<Vec<_>>().join(", ");

        let (offset, value) = (
            cursor.fix(j.name, 0).combine(&buffer.swizzle.columns),
            self.vector(op.value(), &cursor, j),
        );
        let mut shape = format!(
            "{}, {}, {}, {}",
            description.sides[down],
            description.sides[0],
            description.axes[down],
            description.purpose != Purpose::Store
        );
        let mut place = format!("{{{origins}}}");
        if let Some((axis, room)) = description.clipped.zip(self.room(op, map)) {
            shape += &format!(", {axis}");
            place += &format!(", {room} - {}", corner.pick(&axes[axis]).number());
        }
        if description.purpose != Purpose::Store {
            self.require(Feature::Atomics);
        }
        let (name, tensor) = (self.map_name(map), self.argument(description.argument));
        // NVRTC can refuse to unroll a loop of these, which puts the whole tile in local memory.
        for number in 0..piece.count() {
            self.out.line("{");
            emit!(
                self,
                "const i32 piece = {number}, staging = {} + ({turn} % {slots} + warp * {slots}) * {slot_bytes};",
                buffer.bytes().start
            );
            emit!(self, "tk::wait_for_staging<{}>();", slots - 1);
            self.out.each(&[i], &format!("tk::write_shared(staging + {offset}, {value});"));
            emit!(
                self,
                "tk::store_staged<{shape}>({name}, mapped >> {map}, {tensor}, staging, {place});"
            );
            self.out.close();
        }
    }
}

fn moved(origin: String, by: &Cursor) -> String {
    if by.is_zero() { origin } else { format!("{origin} + {}", by.number()) }
}
