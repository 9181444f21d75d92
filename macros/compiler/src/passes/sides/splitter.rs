//! The pieces that stand for each value, and the making of operations on them.

use super::cuts::{Cell, Cut, cells, shape_of};
use crate::ir::ElementOp::*;
use crate::ir::*;

#[derive(Clone)]
pub(super) struct Piece {
    pub(super) cell: Cell,
    pub(super) value: Value,
}

pub(super) struct Splitter<'a> {
    pub(super) values: &'a mut Values,
    /// The current block's, so far.
    pub(super) ops: Vec<Op>,
    /// The location given to new operations.
    pub(super) at: Location,
    /// What stands for a value, in the order of its cells. One that is absent stands for itself.
    pieces: ValueMap<Vec<Value>>,
    /// The tiles whose padding is known to be zero, and the scalars that would make it so.
    pub(super) zero_padded: ValueMap<()>,
    /// The tile that each result of a `Reflow` comes from.
    pub(super) reflowed: ValueMap<Value>,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(values: &'a mut Values) -> Self {
        let (ops, pieces, zero_padded, reflowed) = Default::default();
        Self { values, ops, at: Location(0), pieces, zero_padded, reflowed }
    }

    pub(super) fn shape(&self, value: Value) -> Shape {
        self.values.ty(value).shape
    }

    /// What stands for a value.
    pub(super) fn parts(&self, value: Value) -> Vec<Value> {
        self.pieces.get(value).cloned().unwrap_or_else(|| vec![value])
    }

    pub(super) fn pieces(&self, tile: Value) -> Vec<Piece> {
        let pairs = cells(self.shape(tile)).into_iter().zip(self.parts(tile));
        pairs.map(|(cell, value)| Piece { cell, value }).collect()
    }

    /// A tile's piece for one of its cells. A scalar serves every cell.
    pub(super) fn piece(&self, value: Value, cell: &[Cut]) -> Value {
        let is_wanted = |piece: &Piece| piece.cell == cell || piece.cell.is_empty();
        self.pieces(value).into_iter().find(is_wanted).expect("tiles that meet are cut alike").value
    }

    /// Lets `parts` stand for `value`.
    pub(super) fn replace(&mut self, value: Value, parts: Vec<Value>) {
        parts.iter().for_each(|&part| self.values.pass_name(value, part));
        self.pieces.insert(value, parts);
    }

    /// Lets what `make` gives for each cell stand for `tile`.
    pub(super) fn define(&mut self, tile: Value, mut make: impl FnMut(&mut Self, &Cell) -> Value) {
        let parts = cells(self.shape(tile)).iter().map(|cell| make(self, cell)).collect();
        self.replace(tile, parts);
    }

    /// New values for the pieces of a result or a parameter, if it is odd.
    pub(super) fn declare(&mut self, value: Value) -> Vec<Value> {
        let ty = self.values.ty(value);
        if ty.shape.is_odd() {
            self.define(value, |this, cell| this.values.add(ty.with_shape(shape_of(cell))));
        }
        self.parts(value)
    }
}

/// Operations on pieces.
impl Splitter<'_> {
    /// An operation whose result has that shape, and the element type of its first operand.
    pub(super) fn make(&mut self, kind: OpKind, operands: &[Value], shape: Shape) -> Value {
        let ty = self.values.ty(operands[0]).with_shape(shape);
        self.append(kind, operands, ty)
    }

    pub(super) fn append(&mut self, kind: OpKind, operands: &[Value], ty: Type) -> Value {
        self.values.append(&mut self.ops, kind, operands, ty, self.at)
    }

    pub(super) fn int(&mut self, element: Element, number: i128) -> Value {
        self.append(OpKind::constant(element, number), &[], Type::scalar(element))
    }

    pub(super) fn map(&mut self, op: ElementOp, operands: &[Value]) -> Value {
        let element = op.result(self.values.ty(operands[op.subject_operand()]).element);
        self.append(OpKind::Map(op), operands, Type { element, shape: self.common_shape(operands) })
    }

    /// That of the tiles among the operands of an element-wise operation.
    pub(super) fn common_shape(&self, operands: &[Value]) -> Shape {
        let mut shapes = operands.iter().map(|&operand| self.shape(operand));
        shapes.find(|shape| !shape.is_scalar()).unwrap_or(Shape::SCALAR)
    }

    /// `value op number`.
    pub(super) fn map_int(&mut self, op: ElementOp, value: Value, number: usize) -> Value {
        let number = self.int(self.values.ty(value).element, number as i128);
        self.map(op, &[value, number])
    }

    pub(super) fn cast(&mut self, value: Value, element: Element) -> Value {
        self.append(OpKind::Cast, &[value], self.values.ty(value).with_element(element))
    }

    pub(super) fn reshape(&mut self, tile: Value, shape: Shape) -> Value {
        if self.shape(tile) == shape { tile } else { self.make(OpKind::Reshape, &[tile], shape) }
    }

    pub(super) fn flatten(&mut self, tile: Value) -> Value {
        self.reshape(tile, Shape::from_bits([self.shape(tile).bits()]))
    }

    pub(super) fn broadcast(&mut self, value: Value, shape: Shape) -> Value {
        if self.shape(value) == shape {
            value
        } else {
            self.make(OpKind::Broadcast, &[value], shape)
        }
    }

    /// Each element's position on `axis`, counted from `first`.
    pub(super) fn positions(&mut self, shape: Shape, axis: usize, first: usize) -> Value {
        let sides =
            (0..shape.rank()).map(|each| if each == axis { shape.side_bits(axis) } else { 0 });
        let line =
            self.append(OpKind::Arange, &[], Type::INDEX.with_shape(Shape::from_bits(sides)));
        let line = self.map_int(Add, line, first);
        self.broadcast(line, shape)
    }

    /// The row-major numbers that a cell's elements have in a tile of `shape`.
    pub(super) fn numbers(&mut self, shape: Shape, cell: &[Cut]) -> Value {
        let (piece, zero) = (shape_of(cell), self.int(Element::U64, 0));
        let mut numbers = self.broadcast(zero, piece);
        for axis in (0..shape.rank()).filter(|&axis| shape.side(axis) > 1) {
            let (outer, own) = (
                self.map_int(Mul, numbers, shape.side(axis)),
                self.positions(piece, axis, cell[axis].start),
            );
            numbers = self.map(Add, &[outer, own]);
        }
        numbers
    }

    /// The mask that is false in a cell's padding on `axes`, if it has any there.
    pub(super) fn unpadded(&mut self, cell: &[Cut], axes: &[usize]) -> Option<Value> {
        let mut mask = None;
        for &axis in axes.iter().filter(|&&axis| cell[axis].is_padded()) {
            let positions = self.positions(shape_of(cell), axis, 0);
            let own = self.map_int(Lt, positions, cell[axis].len);
            mask = Some(mask.map_or(own, |others| self.map(And, &[others, own])));
        }
        mask
    }

    /// A tile's piece, with `filler` in its padding on `axes`.
    pub(super) fn filled(
        &mut self,
        tile: Value,
        cell: &[Cut],
        axes: &[usize],
        filler: Value,
    ) -> Value {
        let piece = self.piece(tile, cell);
        self.unpadded(cell, axes).map_or(piece, |mask| self.map(Select, &[mask, piece, filler]))
    }
}

pub(super) fn all_axes(cell: &[Cut]) -> Vec<usize> {
    (0..cell.len()).collect()
}
