//! Reductions and scans.

use tile_kernel_compiler::ir::{self, Element, ElementOp, Shape};

use super::Lowerer;
use super::flow::{Combine, Flow};
use super::value::{Kind, Operand, Value};
use crate::tree::*;

impl<'a> Lowerer<'a> {
    pub(super) fn fold(&mut self, fold: &'a Fold) -> Flow<Value> {
        let (site, receiver) = (Site::at(fold.name.span()), self.expr(&fold.receiver)?);
        let operands = receiver.operands();
        let shape = self.common_shape(fold.receiver.site, &operands)?;
        let tiles: Vec<_> = operands.into_iter().map(|tile| self.spread(tile, shape)).collect();
        let axis = match &fold.axis {
            Some(axis) => Some(Self::tile_axis(axis.site, &self.expr(axis)?, shape)?),
            None => None,
        };
        let gathered = |operands: &[Operand]| match operands {
            [single] => Value::One(*single),
            _ => Value::group(Kind::List, operands.iter().copied()),
        };
        let results = self.combine(site, fold.kind, tiles, axis, &|this, first, second| {
            this.bind(&fold.parameters[0].0, &gathered(first));
            this.bind(&fold.parameters[1].0, &gathered(second));
            Ok(this.expr(&fold.body)?.operands())
        })?;
        Ok(gathered(&results.into_iter().map(Operand::Ir).collect::<Vec<_>>()))
    }

    /// Without an axis, this folds the whole of each tile.
    pub(super) fn combine(
        &mut self,
        site: Site,
        kind: FoldKind,
        mut tiles: Vec<ir::Value>,
        axis: Option<usize>,
        combine: Combine<'a, '_>,
    ) -> Flow<Vec<ir::Value>> {
        let shape = self.ir.ty(tiles[0]).shape;
        if axis.is_none() {
            tiles.iter_mut().for_each(|tile| *tile = self.flatten(*tile));
        } else if kind == FoldKind::Reduce && shape.rank() == 1 {
            refuse!(
                site,
                "reducing the only axis of {shape:?} leaves no tile; for a scalar, write \
                 `reduce_sum()`, `reduce_max()` or the like"
            );
        }
        let scalars: Vec<_> =
            tiles.iter().map(|&tile| ir::Type::scalar(self.ir.ty(tile).element)).collect();
        let (block, axis) = (self.combiner(site, &scalars, combine)?, axis.unwrap_or(0));
        Ok(match kind {
            FoldKind::Reduce => self.ir.reduce(&tiles, axis, block),
            FoldKind::Scan { reverse } => self.ir.scan(&tiles, axis, reverse, block),
        })
    }

    fn flatten(&mut self, tile: ir::Value) -> ir::Value {
        let shape = self.ir.ty(tile).shape;
        match Shape::new(&[shape.elements()]) {
            Some(flat) if flat != shape => self.ir.reshape(tile, flat),
            _ => tile,
        }
    }

    pub(super) fn reduce(
        &mut self,
        site: Site,
        reducer: Reducer,
        tile: ir::Value,
        axis: Option<usize>,
    ) -> Flow<ir::Value> {
        match reducer {
            Reducer::By(op) | Reducer::Logical(op) => {
                self.fold_by(site, FoldKind::Reduce, op, tile, axis)
            }
            Reducer::Position(beats) => self.best_position(site, beats, tile, axis),
        }
    }

    pub(super) fn cumulate(
        &mut self,
        site: Site,
        op: ElementOp,
        tile: ir::Value,
        axis: usize,
    ) -> Flow<ir::Value> {
        self.fold_by(site, FoldKind::Scan { reverse: false }, op, tile, Some(axis))
    }

    /// Sums and products of halves accumulate in `f32` and round once.
    fn fold_by(
        &mut self,
        site: Site,
        kind: FoldKind,
        op: ElementOp,
        tile: ir::Value,
        axis: Option<usize>,
    ) -> Flow<ir::Value> {
        let element = self.ir.ty(tile).element;
        let widens = element.is_half() && matches!(op, ElementOp::Add | ElementOp::Mul);
        let tile = if widens { self.ir.cast(tile, Element::F32) } else { tile };
        let result = self.combine(site, kind, vec![tile], axis, &|this, a, b| {
            Ok(vec![this.map(op, &[a[0], b[0]])])
        })?[0];
        Ok(if widens { self.ir.cast(result, element) } else { result })
    }

    /// The first position that holds the best value. Where all are NaN none does, and it is 0.
    fn best_position(
        &mut self,
        site: Site,
        beats: ElementOp,
        tile: ir::Value,
        axis: Option<usize>,
    ) -> Flow<ir::Value> {
        use ElementOp::*;
        // Flattening would move the elements of a tile with an odd side.
        let tile = if axis.is_none() && !self.ir.ty(tile).shape.is_odd() {
            self.flatten(tile)
        } else {
            tile
        };
        let (shape, along) = (self.ir.ty(tile).shape, axis.unwrap_or(0));
        let mut best =
            self.fold_by(site, FoldKind::Reduce, if beats == Lt { Min } else { Max }, tile, axis)?;
        if axis.is_some() {
            let sides =
                (0..shape.rank()).map(|each| if each == along { 1 } else { shape.side(each) });
            let kept = Shape::new(&sides.collect::<Vec<_>>()).unwrap_or(shape);
            let best_of_each = self.ir.reshape(best, kept);
            best = self.ir.broadcast(best_of_each, shape);
        }
        let (positions, side) = match axis {
            Some(axis) => (self.coordinates(shape, axis), shape.side(axis)),
            None => (self.ir.arange(shape), shape.elements()),
        };
        let positions = self.ir.cast(positions, Element::U32);
        let positions = self.ir.broadcast(positions, shape);
        let power = side.next_power_of_two() as i128;
        let [none, last] = [power, power - 1].map(|number| self.ir.int(Element::U32, number));
        let is_best = self.ir.map(Eq, &[tile, best]);
        let candidates = self.ir.map(Select, &[is_best, positions, none]);
        let first = self.fold_by(site, FoldKind::Reduce, Min, candidates, axis)?;
        let first = self.ir.map(And, &[first, last]);
        Ok(self.ir.cast(first, Element::U64))
    }
}
