//! Parts of tiles. One at a constant position is a slice, and any other a gather.

use tile_kernel_compiler::ir::{self, Element, ElementOp, Fault};

use super::Lowerer;
use super::flow::Flow;
use super::value::{Operand, Value};
use crate::tree::*;

/// A position, and where it is written.
type Position = (Site, Operand);

impl<'a> Lowerer<'a> {
    /// `tile[index]`.
    pub(super) fn tile_element(
        &mut self,
        site: Site,
        tile: Operand,
        written: &Expr,
        index: &Value,
    ) -> Flow<Value> {
        let mut tile = self.emit(tile);
        let (shape, positions) = (self.ir.ty(tile).shape, index.operands());
        if positions.len() != shape.rank() {
            refuse!(
                written.site,
                "this tile has shape {shape:?}; give one position for each axis, as in `t[i]` or \
                 `t[[i, j]]`, or take a row with `index_axis(0, i)`"
            );
        }
        for (axis, position) in positions.into_iter().enumerate() {
            let site = match &written.kind {
                ExprKind::Array(items) => items[axis].site,
                _ => written.site,
            };
            tile = self.one_position(tile, axis, (site, position))?;
        }
        // A reduction makes a scalar of the one element that is left.
        let first = |_: &mut Self, first: &[Operand], _: &[Operand]| Ok(first.to_vec());
        Ok(self.combine(site, FoldKind::Reduce, vec![tile], None, &first)?[0].into())
    }

    pub(super) fn tile_index_axis(
        &mut self,
        site: Site,
        tile: ir::Value,
        axis: usize,
        position: Position,
    ) -> Flow<ir::Value> {
        let shape = self.ir.ty(tile).shape;
        if shape.rank() == 1 {
            refuse!(site, "a tile of shape {shape:?} has one axis; index it with `[i]`");
        }
        let part = self.one_position(tile, axis, position)?;
        Ok(self.ir.reshape(part, shape.without(axis)))
    }

    /// The part at one position, with a side of 1 on `axis`.
    fn one_position(
        &mut self,
        tile: ir::Value,
        axis: usize,
        (site, position): Position,
    ) -> Flow<ir::Value> {
        let shape = self.ir.ty(tile).shape;
        let side = shape.side(axis);
        if let Operand::Constant(_, at) = position
            && !(0..side as i128).contains(&at)
        {
            refuse!(
                site,
                "a tile of shape {shape:?} has no position {at} on axis {axis}; use 0 to {}",
                side - 1
            );
        }
        let position = self.cast(position, Element::U64);
        self.check_part(position, ElementOp::Lt, Operand::usize(side));
        self.part(site, tile, axis, position, 1)
    }

    /// `tile.slice_axis(axis, range)`, or `tile[range]`.
    pub(super) fn tile_slice(&mut self, site: Site, slice: &'a Slice) -> Flow<Value> {
        use ElementOp::{Le, Lt};
        let tile = self.expr(&slice.view)?.operand();
        let tile = self.emit(tile);
        let shape = self.ir.ty(tile).shape;
        let axis = Self::tile_axis(slice.axis.site, &self.expr(&slice.axis)?, shape)?;
        let side = shape.side(axis);
        let mut bound = |written: &'a Option<Expr>, or: usize| match written {
            Some(written) => self.expr(written).map(|bound| bound.operand()),
            None => Ok(Operand::usize(or)),
        };
        let (start, end) = (bound(&slice.start, 0)?, bound(&slice.end, side)?);
        let mut written = slice.start.iter().chain(&slice.end).map(|bound| bound.site);
        let site = written.next().map_or(site, |first| written.fold(first, Site::ending));

        let Some(distance) = self.distance(start, end) else {
            refuse!(
                site,
                "the length of a part of a tile must be known at compile time; write \
                 `start..start + LEN`, or keep the whole tile and `select` from it"
            );
        };
        let len = distance + i128::from(slice.inclusive);
        let room = match start {
            Operand::Constant(_, ..0) => 0,
            Operand::Constant(_, start) => side as i128 - start,
            Operand::Ir(_) => side as i128,
        };
        if len < 1 {
            refuse!(site, "this range is empty, and no tile is; end it after its start");
        } else if len > room {
            refuse!(
                site,
                "this range is outside axis {axis} of a tile of shape {shape:?}; keep it within `0..{side}`"
            );
        }
        // Either end may have wrapped.
        let [start, end] = [start, end].map(|bound| self.cast(bound, Element::U64));
        self.check_part(end, if slice.inclusive { Lt } else { Le }, Operand::usize(side));
        self.check_part(start, Le, end);
        Ok(self.part(site, tile, axis, start, len as usize)?.into())
    }

    fn distance(&mut self, start: Operand, end: Operand) -> Option<i128> {
        if let (Operand::Constant(_, start), Operand::Constant(_, end)) = (start, end) {
            return Some(end - start);
        }
        let [start, end] = [start, end].map(|bound| self.emit(bound));
        (self.ir.ty(start) == self.ir.ty(end)).then(|| self.ir.distance(start, end))?
    }

    fn check_part(&mut self, position: Operand, op: ElementOp, bound: Operand) {
        let is_within = self.map(op, &[position, bound]);
        self.assert(is_within, Fault::GatherOutOfBounds);
    }

    /// `len` positions from `start`, which are known to be within the tile.
    fn part(
        &mut self,
        site: Site,
        tile: ir::Value,
        axis: usize,
        start: Operand,
        len: usize,
    ) -> Flow<ir::Value> {
        let mut sides = self.ir.ty(tile).shape.sides();
        let side = std::mem::replace(&mut sides[axis], len);
        let shape = Self::shape_of(site, &sides)?;
        if let Operand::Constant(_, start) = start {
            return Ok(self.ir.slice(tile, axis, start as usize, shape));
        }
        let start = self.between(start, [0, side - len].map(Operand::usize));
        let offsets = Operand::Ir(self.coordinates(shape, axis));
        let positions = self.map(ElementOp::Add, &[offsets, start]);
        self.gather(site, tile, axis, positions)
    }

    pub(super) fn concat(
        &mut self,
        site: Site,
        first: ir::Value,
        axis: usize,
        second: Operand,
    ) -> Flow<ir::Value> {
        let (a, b) = (self.ir.ty(first).shape, self.ty(second).shape);
        if a.rank() != b.rank() || a.without(axis) != b.without(axis) {
            refuse!(
                site,
                "cannot put {b:?} after {a:?} along axis {axis}; give both the same sides on the \
                 other axes, as `broadcast` can"
            );
        }
        let mut sides = a.sides();
        sides[axis] += b.side(axis);
        let (shape, second) = (Self::shape_of(site, &sides)?, self.emit(second));
        Ok(self.ir.concat([first, second], axis, shape))
    }
}
