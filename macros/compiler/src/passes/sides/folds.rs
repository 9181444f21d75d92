//! Reductions and scans: each piece is folded by itself, and the results are combined.
//!
//! Padding is filled with the combiner's identity. Where none is known, one more tile says which
//! elements are real, and the combiner passes over the others.

use super::cuts::{Cell, Cut, are_in_line, cells, shape_of};
use super::splitter::{Splitter, all_axes};
use crate::ir::ElementOp::*;
use crate::ir::*;

/// A fold whose padding cannot change its results.
struct Fold {
    combiner: Block,
    /// Each cell, and the pieces that are folded together there.
    cells: Vec<(Cell, Vec<Value>)>,
}

impl Fold {
    fn line_through(&self, cell: &[Cut], axis: usize) -> Vec<usize> {
        (0..self.cells.len()).filter(|&each| are_in_line(&self.cells[each].0, cell, axis)).collect()
    }
}

impl Splitter<'_> {
    pub(super) fn reduce(&mut self, op: &Op, axis: usize) {
        let is_whole = !self.values.is_tile(op.result());
        let tiles =
            self.before_reflow(&op.operands).filter(|_| is_whole).unwrap_or(op.operands.clone());
        let axes = if is_whole { (0..self.shape(tiles[0]).rank()).collect() } else { vec![axis] };
        let (fold, mut results) = (self.fold(op, &tiles, &axes), Vec::new());
        for (first, _) in
            fold.cells.iter().filter(|(cell, _)| axes.iter().all(|&axis| cell[axis].start == 0))
        {
            let line = if is_whole {
                (0..fold.cells.len()).collect()
            } else {
                fold.line_through(first, axis)
            };
            let is_joined = line.len() > 1 && op.combiner().is_some_and(ElementOp::is_commutative);
            let kind =
                OpKind::Reduce { axis, part: if is_joined { Part::Piece } else { Part::Whole } };
            let mut total: Option<Vec<Value>> = None;
            for each in line {
                let mut pieces = fold.cells[each].1.clone();
                if is_whole {
                    pieces.iter_mut().for_each(|piece| *piece = self.flatten(*piece));
                }
                let own = self.apply(kind.clone(), &fold.combiner, pieces);
                total = Some(match total {
                    Some(total) => self.combine(&fold.combiner, total, own),
                    None => own,
                });
            }
            results.extend(total);
        }
        self.replace_results(op, &results);
    }

    /// The tiles that these were reshaped from, if those have one shape. A reduction of everything
    /// takes its elements in any order.
    fn before_reflow(&self, tiles: &[Value]) -> Option<Vec<Value>> {
        let sources: Vec<Value> =
            tiles.iter().map(|&tile| self.reflowed.get(tile).copied()).collect::<Option<_>>()?;
        sources
            .iter()
            .all(|&source| self.shape(source) == self.shape(sources[0]))
            .then_some(sources)
    }

    pub(super) fn scan(&mut self, op: &Op, axis: usize, reverse: bool) {
        // Going forwards, padding comes after all that is real.
        let fold =
            self.fold(op, &op.operands, if reverse { std::slice::from_ref(&axis) } else { &[] });
        let mut results = vec![Vec::new(); fold.cells.len()];
        for (first, _) in fold.cells.iter().filter(|(cell, _)| cell[axis].start == 0) {
            let mut line = fold.line_through(first, axis);
            if reverse {
                line.reverse();
            }
            for (position, &each) in line.iter().enumerate() {
                let (cell, pieces) = &fold.cells[each];
                let mut own = self.apply(op.kind.clone(), &fold.combiner, pieces.clone());
                if let Some(&before) = line[..position].last() {
                    let carry = |&piece: &Value| self.carry(piece, axis, reverse, shape_of(cell));
                    let carries = results[before].iter().map(carry).collect();
                    own = self.combine(&fold.combiner, carries, own);
                }
                results[each] = own;
            }
        }
        self.replace_results(op, &results);
    }

    /// The last values of a scanned piece, repeated to fill `shape`.
    fn carry(&mut self, piece: Value, axis: usize, reverse: bool, shape: Shape) -> Value {
        let start = if reverse { 0 } else { self.shape(piece).side(axis) - 1 };
        let thin = shape.with_side(axis, 1).expect("a shorter side is within the limits");
        let last = self.make(OpKind::Slice { axis, start }, &[piece], thin);
        self.broadcast(last, shape)
    }

    /// `cells` has the pieces of all the results for each cell, and perhaps a flag.
    fn replace_results(&mut self, op: &Op, cells: &[Vec<Value>]) {
        for (position, &result) in op.results.iter().enumerate() {
            self.replace(result, cells.iter().map(|pieces| pieces[position]).collect());
        }
    }

    /// Prepares the combiner of `op` for `tiles`, whose padding on `axes` would reach its results.
    fn fold(&mut self, op: &Op, tiles: &[Value], axes: &[usize]) -> Fold {
        let (all, combiner) = (cells(self.shape(tiles[0])), op.body().clone());
        let element = self.values.ty(tiles[0]).element;
        if let Some(identity) = op.combiner().and_then(|map| self.identity(map, element)) {
            let fill =
                |cell: Cell| (cell.clone(), vec![self.filled(tiles[0], &cell, axes, identity)]);
            return Fold { combiner, cells: all.into_iter().map(fill).collect() };
        }
        // A combiner that asserts must see no padding at all.
        let axes = if is_pointwise(&combiner) { axes.to_vec() } else { all_axes(&all[0]) };
        let has_flags = all.iter().any(|cell| axes.iter().any(|&axis| cell[axis].is_padded()));
        let with_pieces = |cell: Cell| {
            let mut pieces: Vec<Value> =
                tiles.iter().map(|&tile| self.piece(tile, &cell)).collect();
            if has_flags {
                let is_real =
                    self.unpadded(&cell, &axes).unwrap_or_else(|| self.int(Element::Bool, 1));
                pieces.push(self.broadcast(is_real, shape_of(&cell)));
            }
            (cell, pieces)
        };
        let cells = all.into_iter().map(with_pieces).collect();
        Fold { combiner: if has_flags { self.with_flags(combiner) } else { combiner }, cells }
    }

    /// The value that leaves any other as it is under `map`.
    fn identity(&mut self, map: ElementOp, element: Element) -> Option<Value> {
        if element.is_int_or_bool() {
            let (least, greatest) = element.range();
            let number = match map {
                Add | Or | Xor => 0,
                Mul => 1,
                And => element.wrap(-1),
                Min | Minimum => greatest,
                Max | Maximum => least,
                _ => return None,
            };
            return Some(self.int(element, number));
        }
        let number = match map {
            Add => -0.0,
            Mul => 1.0,
            Min | Max => f32::NAN,
            Minimum => f32::INFINITY,
            Maximum => f32::NEG_INFINITY,
            _ => return None,
        };
        let constant = OpKind::Constant(number.to_bits().into());
        let single = self.append(constant, &[], Type::scalar(Element::F32));
        Some(self.cast(single, element))
    }

    /// A combiner that takes and gives one more value, which says whether the others are real.
    fn with_flags(&mut self, mut combiner: Block) -> Block {
        let params = std::mem::take(&mut combiner.params);
        let (first, second) = params.split_at(params.len() / 2);
        let flags = [(); 2].map(|()| self.values.add(Type::FLAG));
        let outer = std::mem::take(&mut self.ops);
        let either = first.iter().zip(second).map(|(&a, &b)| self.map(Select, &[flags[0], a, b]));
        let skip = Block { outputs: either.collect(), ..Block::of(std::mem::take(&mut self.ops)) };
        let results: Vec<Value> =
            first.iter().map(|&a| self.values.add(self.values.ty(a))).collect();
        let (both, any) = (self.map(And, &flags), self.map(Or, &flags));
        let branch = Op::new(OpKind::If, vec![both], results.clone(), self.at);
        self.ops.push(Op { blocks: vec![combiner, skip], ..branch });
        Block {
            params: [first, &flags[..1], second, &flags[1..]].concat(),
            outputs: [results, vec![any]].concat(),
            ..Block::of(std::mem::replace(&mut self.ops, outer))
        }
    }

    /// A reduction or a scan of pieces.
    fn apply(&mut self, kind: OpKind, combiner: &Block, pieces: Vec<Value>) -> Vec<Value> {
        let shape = match kind {
            OpKind::Reduce { axis, .. } => self.shape(pieces[0]).without(axis),
            _ => self.shape(pieces[0]),
        };
        let results: Vec<Value> = pieces
            .iter()
            .map(|&piece| self.values.add(self.values.ty(piece).with_shape(shape)))
            .collect();
        let mut combiner = combiner.clone();
        combiner.refresh(self.values, &mut ValueMap::default());
        self.ops
            .push(Op { blocks: vec![combiner], ..Op::new(kind, pieces, results.clone(), self.at) });
        results
    }

    /// Combines the `earlier` values with the `later`, element by element.
    fn combine(&mut self, combiner: &Block, earlier: Vec<Value>, later: Vec<Value>) -> Vec<Value> {
        let shape = self.shape(later[0]);
        if is_pointwise(combiner) {
            let mut lifted = ValueMap::default();
            let arguments = combiner.params.iter().zip(earlier.into_iter().chain(later));
            arguments.for_each(|(&param, argument)| _ = lifted.insert(param, argument));
            for op in &combiner.ops {
                let operands: Vec<Value> =
                    op.operands.iter().map(|&each| lifted.resolve(each)).collect();
                let ty = self.values.ty(op.result()).with_shape(self.common_shape(&operands));
                lifted.insert(op.result(), self.append(op.kind.clone(), &operands, ty));
            }
            return combiner
                .outputs
                .iter()
                .map(|&output| self.broadcast(lifted.resolve(output), shape))
                .collect();
        }
        // Only a fold can branch for each element, so each pair is stacked and scanned.
        let [row, rows] = [0, 1].map(|bits| Shape::from_bits([bits, shape.bits()]));
        let stack = |pair: (Value, Value)| {
            let pair = [pair.0, pair.1].map(|value| match shape.is_scalar() {
                true => self.broadcast(value, row),
                false => self.reshape(value, row),
            });
            self.make(OpKind::Concat { axis: 0 }, &pair, rows)
        };
        let pairs: Vec<Value> = earlier.into_iter().zip(later).map(stack).collect();
        if shape.is_scalar() {
            let pairs = pairs.into_iter().map(|pair| self.flatten(pair)).collect();
            return self.apply(OpKind::Reduce { axis: 0, part: Part::Whole }, combiner, pairs);
        }
        let scanned = self.apply(OpKind::Scan { axis: 0, reverse: false }, combiner, pairs);
        let second = |pair: Value| {
            let second = self.make(OpKind::Slice { axis: 0, start: 1 }, &[pair], row);
            self.reshape(second, shape)
        };
        scanned.into_iter().map(second).collect()
    }
}

/// Whether a combiner's operations could as well be applied to tiles.
fn is_pointwise(combiner: &Block) -> bool {
    combiner.exit == Exit::Yield
        && combiner.ops.iter().all(|op| op.kind.is_pointwise() && op.kind != OpKind::Between)
}
