//! Reshapes that regroup an odd side.
//!
//! The axes of the two shapes fall into *groups* with equal products. Where only the first side of
//! each group is odd, as in `[96]` and `[3, 32]`, a piece is one range of its group's elements, and
//! the reshape only moves the cuts. Any other is a gather.

use std::ops::Range;

use super::cuts::{Cell, Cut, cells, shape_of};
use super::splitter::{Piece, Splitter};
use crate::ir::ElementOp::*;
use crate::ir::*;

impl Splitter<'_> {
    pub(super) fn reflow(&mut self, source: Value, result: Value) {
        self.reflowed.insert(result, source);
        let (from, to) = (self.shape(source), self.shape(result));
        let Some([from_groups, to_groups]) = groups([from, to]) else {
            return self.define(result, |this, cell| this.gather_cell(source, to, cell));
        };
        let mut pieces = self.pieces(source);
        for Piece { cell, value } in &mut pieces {
            *cell = merged(cell, &from_groups);
            *value = self.reshape(*value, shape_of(cell));
        }
        let wanted: Vec<Cell> = cells(to).iter().map(|cell| merged(cell, &to_groups)).collect();
        for group in 0..to_groups.len() {
            let mut cuts: Vec<Cut> = wanted.iter().map(|cell| cell[group]).collect();
            cuts.sort_by_key(|cut| cut.start);
            cuts.dedup();
            pieces = self.recut(&pieces, group, &cuts);
        }
        self.define(result, |this, cell| {
            let piece = pieces.iter().find(|piece| piece.cell == merged(cell, &to_groups));
            this.reshape(piece.expect("each group is cut as wanted").value, shape_of(cell))
        });
    }

    /// One cell of `source` as it is in `shape`.
    fn gather_cell(&mut self, source: Value, shape: Shape, cell: &[Cut]) -> Value {
        let numbers = self.numbers(shape, cell);
        let numbers = self.flatten(numbers);
        let (mut rest, mut coordinates) = (self.cast(numbers, Element::U32), Vec::new());
        for side in self.shape(source).sides().into_iter().rev() {
            coordinates.insert(0, self.map_int(Rem, rest, side));
            rest = self.map_int(Div, rest, side);
        }
        let mut picked = None;
        for piece in self.pieces(source) {
            let (mut index, mut is_reached) =
                (self.int(Element::U32, 0), self.int(Element::Bool, 1));
            for (cut, &coordinate) in piece.cell.iter().zip(&coordinates) {
                let terms =
                    [self.map_int(Mul, index, cut.size), self.map_int(Sub, coordinate, cut.start)];
                let tests = [self.map_int(Ge, coordinate, cut.start), is_reached];
                (index, is_reached) = (self.map(Add, &terms), self.map(And, &tests));
            }
            let table = self.flatten(piece.value);
            let own = self.make(OpKind::Gather { axis: 0 }, &[table, index], self.shape(index));
            picked =
                Some(picked.map_or(own, |earlier| self.map(Select, &[is_reached, own, earlier])));
        }
        self.reshape(picked.expect("a tile has a piece"), shape_of(cell))
    }
}

/// Each shape's axes in each group, if only the first of them is odd. Sides of 1 start no group.
fn groups(shapes: [Shape; 2]) -> Option<[Vec<Range<usize>>; 2]> {
    let sides = shapes.map(Shape::sides);
    let (mut groups, mut next) = ([Vec::new(), Vec::new()], [0, 0]);
    loop {
        let first =
            |which: usize| (next[which]..sides[which].len()).find(|&axis| sides[which][axis] > 1);
        let [Some(a), Some(b)] = [0, 1].map(first) else { return Some(groups) };
        let mut products = [sides[0][a], sides[1][b]];
        next = [a + 1, b + 1];
        while products[0] != products[1] {
            let behind = usize::from(products[1] < products[0]);
            products[behind] *=
                sides[behind].get(next[behind]).filter(|side| side.is_power_of_two())?;
            next[behind] += 1;
        }
        groups[0].push(a..next[0]);
        groups[1].push(b..next[1]);
    }
}

/// A cell with one axis for each group.
fn merged(cell: &[Cut], groups: &[Range<usize>]) -> Cell {
    let merge = |group: &Range<usize>| {
        let Cut { start, len, size } = cell[group.start];
        let inner: usize = cell[group.clone()][1..].iter().map(|cut| cut.size).product();
        Cut { start: start * inner, len: len * inner, size: size * inner }
    };
    groups.iter().map(merge).collect()
}
