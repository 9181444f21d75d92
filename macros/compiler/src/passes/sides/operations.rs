//! What each operation becomes, and the operations that work on each piece by itself.

use super::cuts::{Cell, Cut, cells, cuts, shape_of};
use super::splitter::{Splitter, all_axes};
use crate::ir::*;

impl Splitter<'_> {
    pub(super) fn block(&mut self, block: &mut Block) {
        let outer = std::mem::take(&mut self.ops);
        block.params = block.params.iter().flat_map(|&param| self.declare(param)).collect();
        for mut op in std::mem::take(&mut block.ops) {
            op.blocks.iter_mut().for_each(|inner| self.block(inner));
            self.at = op.at;
            self.op(op);
        }
        block.outputs = block.outputs.iter().flat_map(|&output| self.parts(output)).collect();
        block.ops = std::mem::replace(&mut self.ops, outer);
    }

    fn op(&mut self, op: Op) {
        use OpKind::*;
        let is_odd = op.operands.iter().chain(&op.results).any(|&value| self.shape(value).is_odd());
        let keeps_zeros = matches!(op.kind, Cast | Reshape | Permute(_));
        if op.kind == Constant(0) || keeps_zeros && self.zero_padded.contains(op.source()) {
            self.zero_padded.insert(op.result(), ());
        }
        match op.kind {
            Slice { axis, start } => self.slice(&op, axis, start),
            Concat { axis } => self.concat(&op, axis),
            Reflow => self.reflow(op.source(), op.result()),
            _ if !is_odd => self.keep(op),
            If | For(_) | Loop(_) | Scope(_) => self.keep(op),
            Map(_) | Cast | BitCast | InlinePtx(_) | Reshape | Split | Join => self.each_piece(&op),
            Arange => {
                let shape = self.shape(op.result());
                self.define(op.result(), |this, cell| this.numbers(shape, cell))
            }
            Broadcast => {
                let sides = self.shape(op.source()).sides();
                self.view(&op, |cell| {
                    let pairs = cell[cell.len() - sides.len()..].iter().zip(&sides);
                    pairs.map(|(&cut, &side)| if side == 1 { Cut::whole(1) } else { cut }).collect()
                })
            }
            Permute(ref axes) => self.view(&op, |cell| {
                let mut source = cell.clone();
                axes.iter().zip(cell).for_each(|(&axis, &cut)| source[axis] = cut);
                source
            }),
            Gather { axis } => self.gather(&op, axis),
            Reduce { axis, .. } => self.reduce(&op, axis),
            Scan { axis, reverse } => self.scan(&op, axis, reverse),
            Dot { .. } => self.dot(&op),
            Place(access, ref bounds) => self.access(&op, access, bounds),
            Assert(_) => self.assert(&op),
            Print(ref pieces) => self.print(&op, pieces.clone()),
            Constant(_)
            | Argument(_)
            | IsPresent(_)
            | Dim { .. }
            | ProgramId(_)
            | NumPrograms(_)
            | Between
            | Butterfly { .. }
            | Stride { .. }
            | Misalignment(_)
            | Memory(_)
            | TmaLoad { .. }
            | TmaStore { .. }
            | Upcoming { .. }
            | PrefetchRow { .. }
            | SharedTile(_)
            | StoreShared(_)
            | LoadShared
            | Convert { .. }
            | CpAsyncCommit
            | CpAsyncWait(_)
            | Strips { .. }
            | Barrier
            | TmaIssue { .. }
            | TmaPrefetch { .. }
            | ProducerAcquire(_)
            | ProducerCommit(_)
            | ProducerDone
            | ConsumerWait(_)
            | ConsumerPeek(_)
            | ConsumerRelease(_)
            | TmaStoreStaged { .. }
            | ProxyFence
            | Wgmma { .. }
            | WgmmaWait { .. }
            | PingPongWait
            | PingPongArrive
            | MmaSync { .. }
            | FmaDot => {
                unreachable!("`{}` has no odd tile", op.kind)
            }
        }
    }

    /// Keeps an operation, with all the pieces of a value in its place.
    fn keep(&mut self, mut op: Op) {
        op.operands = op.operands.iter().flat_map(|&operand| self.parts(operand)).collect();
        op.results = op.results.iter().flat_map(|&result| self.declare(result)).collect();
        self.ops.push(op);
    }

    /// For an operation whose tiles all have their cells in one order.
    fn each_piece(&mut self, op: &Op) {
        op.results.iter().for_each(|&result| _ = self.declare(result));
        for position in 0..self.parts(op.results[0]).len() {
            let own = |&value: &Value| {
                self.parts(value)[if self.values.is_tile(value) { position } else { 0 }]
            };
            let [operands, results] =
                [&op.operands, &op.results].map(|values| values.iter().map(own).collect());
            self.ops.push(Op::new(op.kind.clone(), operands, results, op.at));
        }
    }

    /// `source` gives the operand's cell for one of the result's.
    fn view(&mut self, op: &Op, source: impl Fn(&Cell) -> Cell) {
        self.define(op.result(), |this, cell| {
            this.make(op.kind.clone(), &[this.piece(op.source(), &source(cell))], shape_of(cell))
        })
    }

    /// Each piece of the result is a chain of dots, one for each cut of K.
    fn dot(&mut self, op: &Op) {
        let DotOperands { a, b, accumulator } = op.dot();
        let (last, zero) = (self.shape(a).rank() - 1, self.int(self.values.ty(a).element, 0));
        let steps = cuts(self.shape(a).side(last));
        self.define(op.result(), |this, cell| {
            let mut sum = this.piece(accumulator, cell);
            for &step in &steps {
                // Both need zeros: padding may be NaN.
                let [a, b] = [(a, last), (b, last - 1)].map(|(factor, k)| {
                    let mut own = cell.clone();
                    own[k] = step;
                    let axes = if this.zero_padded.contains(factor) { &[][..] } else { &[k] };
                    this.filled(factor, &own, axes, zero)
                });
                sum = this.append(op.kind.clone(), &[a, b, sum], this.values.ty(sum));
            }
            sum
        })
    }

    fn access(&mut self, op: &Op, access: Access, bounds: &[Bounds]) {
        let results: Vec<_> = op.results.iter().map(|&result| self.declare(result)).collect();
        let whole = access.whole.or_else(|| Some(self.values.label()));
        for (position, cell) in cells(access.shape).iter().enumerate() {
            let kind =
                OpKind::Place(Access { shape: shape_of(cell), whole, ..access }, bounds.into());
            let operands = op.operands.iter().map(|&operand| self.piece(operand, cell)).collect();
            let own = results.iter().map(|parts| parts[position]).collect();
            let mut piece = Op::new(kind, operands, own, op.at);
            if let Some(unpadded) = self.unpadded(cell, &all_axes(cell)) {
                piece.set_place_mask(self.map(ElementOp::And, &[unpadded, piece.place().1]));
            }
            self.ops.push(piece);
        }
        if access.action == Action::Load && self.zero_padded.contains(op.value()) {
            self.zero_padded.insert(op.result(), ());
        }
    }

    fn assert(&mut self, op: &Op) {
        let holds = self.int(Element::Bool, 1);
        for cell in cells(self.shape(op.condition())) {
            let condition = self.filled(op.condition(), &cell, &all_axes(&cell), holds);
            self.ops.push(Op::new(op.kind.clone(), vec![condition], Vec::new(), op.at));
        }
    }

    /// Each tile is printed from the corner of a single piece.
    fn print(&mut self, op: &Op, mut pieces: Vec<Piece>) {
        let corners = pieces.iter_mut().filter_map(|piece| match piece {
            Piece::Value { corner, .. } => Some(corner),
            Piece::Text(_) => None,
        });
        let mut operands = Vec::new();
        for (corner, &value) in corners.zip(&op.operands) {
            let (shape, mut parts) = (self.shape(value), self.pieces(value));
            for (axis, side) in shape.sides().into_iter().enumerate() {
                parts = self.recut(&parts, axis, &[Cut::whole(side)]);
            }
            *corner = shape.is_odd().then_some(shape);
            operands.push(parts[0].value);
        }
        self.ops.push(Op::new(OpKind::Print(pieces), operands, Vec::new(), op.at));
    }
}
