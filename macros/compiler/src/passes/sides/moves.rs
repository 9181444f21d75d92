//! Moves elements along one axis: slices, concatenations and gathers.

use super::cuts::{Cut, are_in_line, shape_of};
use super::splitter::{Piece, Splitter};
use crate::ir::ElementOp::*;
use crate::ir::*;

/// A piece that would take more aligned slices than this is gathered instead.
const MAX_SLICES: usize = 8;

/// How to make a piece out of others, with no table in shared memory.
enum Recipe {
    /// An aligned part of one, from that position in it.
    Slice(Value, usize),
    Halves(Box<[Recipe; 2]>),
    /// The second half is all padding.
    FirstHalf(Box<Recipe>),
}

impl Recipe {
    /// For the positions `wanted` of a `line` of pieces. `None` if it takes more than `slices`.
    fn of(line: &[&Piece], axis: usize, wanted: Cut, slices: &mut usize) -> Option<Self> {
        let holds = |held: Cut| {
            (held.start <= wanted.start && wanted.end() <= held.end())
                && (wanted.size <= held.size
                    && (wanted.start - held.start).is_multiple_of(wanted.size))
        };
        if let Some(piece) = line.iter().find(|piece| holds(piece.cell[axis])) {
            *slices = slices.checked_sub(1)?;
            return Some(Self::Slice(piece.value, wanted.start - piece.cell[axis].start));
        }
        let size = wanted.size / 2;
        let first =
            Self::of(line, axis, Cut { len: wanted.len.min(size), size, ..wanted }, slices)?;
        if wanted.len <= size {
            return Some(Self::FirstHalf(Box::new(first)));
        }
        let rest = Cut { start: wanted.start + size, len: wanted.len - size, size };
        Some(Self::Halves(Box::new([first, Self::of(line, axis, rest, slices)?])))
    }
}

impl Splitter<'_> {
    pub(super) fn slice(&mut self, op: &Op, axis: usize, start: usize) {
        self.define_from(op.result(), &self.pieces(op.source()), axis, start);
    }

    pub(super) fn concat(&mut self, op: &Op, axis: usize) {
        let [first, mut second] = [0, 1].map(|side| self.pieces(op.operands[side]));
        let skipped = self.shape(op.operands[0]).side(axis);
        second.iter_mut().for_each(|piece| piece.cell[axis].start += skipped);
        self.define_from(op.result(), &[first, second].concat(), axis, 0);
    }

    /// Lets `tile` be what `pieces` hold from `start` on.
    fn define_from(&mut self, tile: Value, pieces: &[Piece], axis: usize, start: usize) {
        self.define(tile, |this, cell| {
            let wanted = Cut { start: start + cell[axis].start, ..cell[axis] };
            this.cut_out(&line_through(pieces, cell, axis), axis, wanted)
        });
    }

    /// The same elements, with other cuts on `axis`.
    pub(super) fn recut(&mut self, pieces: &[Piece], axis: usize, wanted: &[Cut]) -> Vec<Piece> {
        let mut recut = Vec::new();
        for first in pieces.iter().filter(|piece| piece.cell[axis].start == 0) {
            let line = line_through(pieces, &first.cell, axis);
            for &cut in wanted {
                let mut cell = first.cell.clone();
                cell[axis] = cut;
                recut.push(Piece { cell, value: self.cut_out(&line, axis, cut) });
            }
        }
        recut
    }

    /// The piece that has the positions `wanted` of a line.
    fn cut_out(&mut self, line: &[&Piece], axis: usize, wanted: Cut) -> Value {
        let mut cell = line[0].cell.clone();
        cell[axis] = wanted;
        if let Some(recipe) = Recipe::of(line, axis, wanted, &mut { MAX_SLICES }) {
            return self.follow(&recipe, axis, shape_of(&cell));
        }
        let overlaps = |held: Cut| held.start < wanted.end() && wanted.start < held.end();
        let line: Vec<_> =
            line.iter().copied().filter(|piece| overlaps(piece.cell[axis])).collect();
        let positions = self.positions(shape_of(&cell), axis, wanted.start);
        self.pick(&line, axis, positions)
    }

    fn follow(&mut self, recipe: &Recipe, axis: usize, shape: Shape) -> Value {
        let half = || shape.with_side(axis, shape.side(axis) / 2).expect("it has two halves");
        match recipe {
            &Recipe::Slice(piece, _) if self.shape(piece) == shape => piece,
            &Recipe::Slice(piece, start) => {
                self.make(OpKind::Slice { axis, start }, &[piece], shape)
            }
            Recipe::Halves(halves) => {
                let halves = halves.each_ref().map(|each| self.follow(each, axis, half()));
                self.make(OpKind::Concat { axis }, &halves, shape)
            }
            // Views repeat it, and take no registers.
            Recipe::FirstHalf(first) => {
                let (first, inner) = (self.follow(first, axis, half()), half().axis_bits(axis).end);
                let [once, twice] =
                    [0, 1].map(|bits| Shape::from_bits([half().bits() - inner, bits, inner]));
                let first = self.reshape(first, once);
                let both = self.broadcast(first, twice);
                self.reshape(both, shape)
            }
        }
    }

    pub(super) fn gather(&mut self, op: &Op, axis: usize) {
        let (table, indices) = op.table_and_indices();
        let pieces = self.pieces(table);
        self.define(op.result(), |this, cell| {
            this.pick(&line_through(&pieces, cell, axis), axis, this.piece(indices, cell))
        });
    }

    /// Gathers from each piece of a line, and keeps what the last one that starts in time gives.
    fn pick(&mut self, line: &[&Piece], axis: usize, positions: Value) -> Value {
        let mut picked = None;
        for &Piece { cell, value } in line {
            let within = self.map_int(Sub, positions, cell[axis].start);
            let own = self.make(OpKind::Gather { axis }, &[*value, within], self.shape(positions));
            picked = Some(picked.map_or(own, |earlier| {
                let is_reached = self.map_int(Ge, positions, cell[axis].start);
                self.map(Select, &[is_reached, own, earlier])
            }));
        }
        picked.expect("a line has a piece")
    }
}

/// The pieces that differ from `cell` only on `axis`.
fn line_through<'a>(pieces: &'a [Piece], cell: &[Cut], axis: usize) -> Vec<&'a Piece> {
    pieces.iter().filter(|piece| are_in_line(&piece.cell, cell, axis)).collect()
}
