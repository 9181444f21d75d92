//! Makes scalars of loads, reductions and branches on tiles that repeat one scalar. A producer can
//! compute those, so a closure over tiles can also give a loop's bounds.

use super::rewriter::Rewriter;
use crate::ir::*;

impl Rewriter<'_> {
    /// Whether it has put something else in place of `op`.
    pub(super) fn scalarise(&mut self, op: &Op) -> bool {
        let are_scalars =
            |tiles: &[Value]| tiles.iter().all(|&tile| !self.values.is_tile(self.unrepeated(tile)));
        match &op.kind {
            OpKind::Place(access @ Access { action: Action::Load, shape, .. }, bounds)
                if !shape.is_scalar() && are_scalars(&op.operands) =>
            {
                let kind =
                    OpKind::Place(Access { shape: Shape::SCALAR, ..*access }, bounds.clone());
                let operands = op.operands.iter().map(|&tile| self.unrepeated(tile)).collect();
                self.keep_as_scalars(Op { kind, operands, ..op.clone() }, &[0]);
            }
            &OpKind::Reduce { axis, .. }
                if self.ty(op.source()).shape.side(axis) == 1 && are_scalars(&op.operands) =>
            {
                for (&result, &tile) in op.results.iter().zip(&op.operands) {
                    let repeated = self.broadcast(self.unrepeated(tile), self.ty(result).shape);
                    self.replace(result, repeated);
                }
            }
            OpKind::If => {
                let yielding = || op.blocks.iter().filter(|arm| arm.exit == Exit::Yield);
                let is_uniform = |&i: &usize| {
                    self.values.is_tile(op.results[i])
                        && yielding().all(|arm| are_scalars(&[arm.outputs[i]]))
                };
                let uniform: Vec<usize> = (0..op.results.len()).filter(is_uniform).collect();
                if uniform.is_empty() {
                    return false;
                }
                let mut op = op.clone();
                for arm in op.blocks.iter_mut().filter(|arm| arm.exit == Exit::Yield) {
                    uniform.iter().for_each(|&i| arm.outputs[i] = self.unrepeated(arm.outputs[i]));
                }
                self.keep_as_scalars(op, &uniform);
            }
            _ => return false,
        }
        true
    }

    /// Keeps `op` with scalars for the results at those `positions`.
    fn keep_as_scalars(&mut self, mut op: Op, positions: &[usize]) {
        let tiles: Vec<Value> = positions.iter().map(|&i| op.results[i]).collect();
        for (&i, &tile) in positions.iter().zip(&tiles) {
            op.results[i] = self.values.twin(tile);
            self.values[op.results[i]].ty.shape = Shape::SCALAR;
        }
        let results = op.results.clone();
        self.keep(op);
        for (&i, &tile) in positions.iter().zip(&tiles) {
            let repeated = self.broadcast(results[i], self.ty(tile).shape);
            self.replace(tile, repeated);
        }
    }
}
