//! Moves slices and concatenations into memory accesses, where they cost nothing.
//!
//! A slice of a formula is a formula, and a slice of a load is a smaller load. So a part of a dot's
//! operand goes straight to shared memory, by TMA if it can. A store of two tiles end to end is two
//! stores.

use super::rewriter::{Rewriter, rewrite};
use crate::analysis::{Definitions, derived_from_dots};
use crate::ir::*;
use crate::passes::tidy;

/// Narrower rows would write parts of sectors.
const MIN_STORED_BYTES: usize = 32;

/// Given a side, a start and a length: whether that slice costs nothing as it is.
pub(crate) type IsFree = fn(usize, usize, usize) -> bool;

pub(crate) fn sink_slices(kernel: &mut Kernel, is_free: IsFree) {
    let mut survey = Survey::new(kernel, is_free);
    let from_dots = derived_from_dots(kernel);
    let is_writable: Vec<bool> =
        kernel.arguments.iter().map(|each| each.kind.is_writable()).collect();
    rewrite(kernel, &mut |r, op| match op.kind {
        OpKind::Slice { axis, start } => {
            let (block, len) = (survey.block_of(op.result()), r.ty(op.result()).shape.side(axis));
            let part = Sinker { r, survey: &survey, block, start, len }.slice(op.source(), axis);
            r.replace(op.result(), part);
        }
        // Another load of it would read the same, and could not fault.
        OpKind::Place(Access { action: Action::Load, is_checked: false, argument, .. }, _)
            if !is_writable[argument] =>
        {
            survey.loads.insert(op.result(), op.clone());
            r.keep(op)
        }
        // The layout of a dot joins tiles for nothing.
        OpKind::Place(Access { action: Action::Store, .. }, _)
            if !from_dots.contains(op.value())
                && let Some(seam) = survey.seam(r, &op) =>
        {
            store_apart(r, &survey, &op, seam)
        }
        _ => r.keep(op),
    });
    tidy(kernel);
}

struct Survey {
    /// A number for the block that defines each value.
    blocks: ValueMap<usize>,
    formulas: ValueMap<()>,
    /// The loads so far that may be repeated.
    loads: ValueMap<Op>,
    is_free: IsFree,
}

impl Survey {
    fn new(kernel: &mut Kernel, is_free: IsFree) -> Self {
        let (mut blocks, mut count) = (ValueMap::default(), 0);
        kernel.body.walk_blocks_mut(&mut |block| {
            let results = block.ops.iter().flat_map(|op| &op.results);
            results.for_each(|&value| _ = blocks.insert(value, count));
            count += 1;
        });
        let (definitions, mut formulas) =
            (Definitions::new(&kernel.body, &kernel.values), ValueMap::default());
        kernel.body.walk(&mut |op| {
            if op.kind.is_pointwise() && definitions.is_rematerialised(op.result()) {
                formulas.insert(op.result(), ());
            }
        });
        Self { blocks, formulas, loads: ValueMap::default(), is_free }
    }

    fn block_of(&self, value: Value) -> Option<usize> {
        self.blocks.get(value).copied()
    }

    /// The axis and the position at which a stored tile was joined, if two stores are better.
    fn seam(&self, r: &Rewriter, store: &Op) -> Option<(usize, usize)> {
        let (ty, (axis, [first, _])) = (r.ty(store.value()), concatenation(r, store.value())?);
        let at = r.ty(first).shape.side(axis);
        let inner: usize = ty.shape.sides()[axis + 1..].iter().product();
        let bytes = at.min(ty.shape.side(axis) - at) * inner * ty.element.bytes() as usize;
        let is_formula = |&value: &Value| {
            value == store.value() || r.ty(value).shape.is_scalar() || self.formulas.contains(value)
        };
        (bytes >= MIN_STORED_BYTES && store.operands.iter().all(is_formula)).then_some((axis, at))
    }
}

/// The axis and the halves of the `Concat` that makes `tile`, or what is cast to it.
fn concatenation(r: &Rewriter, tile: Value) -> Option<(usize, [Value; 2])> {
    let expression = r.expression(tile)?;
    match (&expression.kind, &expression.operands[..]) {
        (&OpKind::Concat { axis }, &[first, second]) => Some((axis, [first, second])),
        (OpKind::Cast | OpKind::BitCast, &[source]) => concatenation(r, source),
        _ => None,
    }
}

fn store_apart(r: &mut Rewriter, survey: &Survey, store: &Op, (axis, at): (usize, usize)) {
    let OpKind::Place(access, bounds) = &store.kind else { unreachable!("it is a place") };
    let whole = Some(r.values.label());
    for (start, len) in [(0, at), (at, access.shape.side(axis) - at)] {
        let mut sinker = Sinker { r, survey, block: None, start, len };
        let (shape, operands) = (sinker.shape(access.shape, axis), sinker.operands(store, axis));
        let kind = OpKind::Place(Access { shape, whole, ..*access }, bounds.clone());
        r.keep(Op::new(kind, operands, Vec::new(), store.at));
    }
}

/// Makes one slice.
struct Sinker<'a, 'r> {
    r: &'a mut Rewriter<'r>,
    survey: &'a Survey,
    /// The slice's. In another, a load might run more often, or be pipelined less well.
    block: Option<usize>,
    start: usize,
    len: usize,
}

impl Sinker<'_, '_> {
    fn shape(&self, whole: Shape, axis: usize) -> Shape {
        whole.with_side(axis, self.len).expect("a slice is within the limits")
    }

    fn operands(&mut self, op: &Op, axis: usize) -> Vec<Value> {
        op.operands.iter().map(|&operand| self.slice(operand, axis)).collect()
    }

    fn slice(&mut self, tile: Value, axis: usize) -> Value {
        let whole = self.r.ty(tile);
        if whole.shape.is_scalar() {
            return tile;
        }
        let ty = whole.with_shape(self.shape(whole.shape, axis));
        self.sunk(tile, axis, ty)
            .unwrap_or_else(|| self.r.make(OpKind::Slice { axis, start: self.start }, &[tile], ty))
    }

    /// The slice, of type `ty`, as it comes of slices of what makes `tile`.
    fn sunk(&mut self, tile: Value, axis: usize, ty: Type) -> Option<Value> {
        let whole = self.r.ty(tile).shape;
        if let Some(load) = self.load(tile, axis) {
            let operands = self.operands(&load, axis);
            let OpKind::Place(access, bounds) = load.kind else { return None };
            let kind = OpKind::Place(Access { shape: ty.shape, ..access }, bounds);
            let part = self.r.values.add(ty);
            self.r.keep(Op::new(kind, operands, vec![part], load.at));
            return Some(self.r.current(part));
        }
        let expression = self.r.expression(tile)?;
        let (kind, operands) = (expression.kind.clone(), &expression.operands[..]);
        let operands = match (&kind, operands) {
            (OpKind::Arange, _) if whole.elements() == whole.side(axis) => {
                let offsets = self.r.make(kind, &[], ty);
                return Some(self.r.map_int(ElementOp::Add, offsets, self.start as i128));
            }
            (OpKind::Concat { .. }, _) => return self.half(tile, axis),
            (OpKind::Broadcast, &[source]) => {
                let small = self.r.ty(source).shape;
                let own = (axis + small.rank())
                    .checked_sub(whole.rank())
                    .filter(|&own| small.side(own) > 1);
                vec![own.map_or(source, |own| self.slice(source, own))]
            }
            (OpKind::Permute(axes), &[source]) => vec![self.slice(source, axes[axis])],
            (OpKind::Reshape, &[source]) => {
                let from = self.r.ty(source).shape;
                let is_same = |&own: &usize| from.axis_bits(own) == whole.axis_bits(axis);
                let own = (0..from.rank()).find(is_same)?;
                // An odd part of it might need a `Reflow`.
                from.with_side(own, self.len).filter(|part| part.is_numbered_as(ty.shape))?;
                vec![self.slice(source, own)]
            }
            (OpKind::Cast | OpKind::BitCast, &[source])
                if self.load(source, axis).is_some() || self.half(source, axis).is_some() =>
            {
                vec![self.slice(source, axis)]
            }
            (OpKind::Map(_) | OpKind::Cast, _) if self.survey.formulas.contains(tile) => {
                operands.iter().map(|&operand| self.slice(operand, axis)).collect()
            }
            _ => return None,
        };
        Some(self.r.make(kind, &operands, ty))
    }

    /// The half of the concatenation behind `tile` that is the slice.
    fn half(&self, tile: Value, axis: usize) -> Option<Value> {
        let (_, [first, second]) = concatenation(self.r, tile).filter(|found| found.0 == axis)?;
        let side = |half: Value| self.r.ty(half).shape.side(axis);
        let is_slice =
            |&(half, start): &(Value, usize)| (start, side(half)) == (self.start, self.len);
        Some([(first, 0), (second, side(first))].into_iter().find(is_slice)?.0)
    }

    /// The load that makes `tile`, if a smaller one is better than a slice of it.
    fn load(&self, tile: Value, axis: usize) -> Option<Op> {
        let load = self.survey.loads.get(tile)?;
        let is_free = (self.survey.is_free)(self.r.ty(tile).shape.side(axis), self.start, self.len);
        (self.survey.block_of(tile) == self.block && !is_free).then(|| load.clone())
    }
}
