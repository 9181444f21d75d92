//! Under `fast_math`, turns `exp(product * scale - shift)` into one multiply-add before `exp2`.
//!
//! The scale must first get past what usually lies between: masks that select an infinity, the
//! branches round those, and a maximum. Only a positive scale can, so any other is applied where
//! it stood, under a branch, and 1 goes on in its place.

use crate::analysis::{Definitions, derived_from_products};
use crate::ir::ElementOp::*;
use crate::ir::*;

const FLOAT: Type = Type::scalar(Element::F32);
const FLAG: Type = Type::scalar(Element::Bool);

/// Returns whether anything changed.
pub(super) fn fold_scales(kernel: &mut Kernel) -> bool {
    if !kernel.body.any(&mut |op| op.is_dot()) {
        return false;
    }
    let (body, values) = (kernel.body.clone(), kernel.values.clone());
    let survey = Survey::new(&body, &values, kernel);
    let mut deferred = ValueMap::default();
    body.walk(&mut |op| {
        if let Some(tiles) = survey.deferrable(op) {
            let scale = kernel.values.add(FLOAT);
            tiles.into_iter().for_each(|tile| _ = deferred.insert(tile, scale));
        }
    });
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for op in std::mem::take(&mut block.ops) {
            let mut maker = Maker { values, ops: &mut block.ops, at: op.at };
            let scale_of = |tile: Option<&Value>| deferred.get(*tile?).copied();
            match (&op.kind, survey.exponent(&op)) {
                (_, Some([tile, shift])) => {
                    maker.exponential(&op, tile, scale_of(Some(&tile)), shift)
                }
                (OpKind::Map(Mul), _) if let Some(scale) = scale_of(op.results.first()) => {
                    maker.defer(op, scale)
                }
                (OpKind::Reduce { .. }, _) if let Some(scale) = scale_of(op.operands.first()) => {
                    let (result, unscaled) = (op.results[0], maker.values.twin(op.results[0]));
                    maker.ops.push(Op { results: vec![unscaled], ..op });
                    maker.define(result, Mul, &[unscaled, scale]);
                }
                _ => block.ops.push(op),
            }
        }
    });
    true
}

struct Survey<'a> {
    definitions: Definitions<'a>,
    derived: ValueMap<()>,
    uses: Vec<u32>,
    body: &'a Block,
}

impl<'a> Survey<'a> {
    fn new(body: &'a Block, values: &'a Values, kernel: &Kernel) -> Self {
        let (derived, uses) = (derived_from_products(kernel), body.count_uses(values));
        Self { definitions: Definitions::new(body, values), derived, uses, body }
    }

    /// The `tile` and `shift` of `exp(tile - shift)`, where the shift is the smaller by far.
    fn exponent(&self, op: &Op) -> Option<[Value; 2]> {
        let OpKind::Map(Exp | Exp2) = op.kind else { return None };
        let difference =
            self.definitions.op(op.operands[0]).filter(|op| op.kind == OpKind::Map(Sub))?;
        let [tile, shift] = difference.operands[..] else { return None };
        let ty = |value| self.definitions.values.ty(value);
        let is_smaller = ty(self.definitions.root(shift).0).shape.bits() < ty(tile).shape.bits();
        let suits = ty(tile).element == Element::F32
            && self.derived.contains(tile)
            && self.uses[op.operands[0].index()] == 1;
        (suits && is_smaller).then_some([tile, shift])
    }

    /// If `op` scales a tile, and every use can take the scale in: the tiles that go without it.
    fn deferrable(&self, op: &Op) -> Option<Vec<Value>> {
        let (OpKind::Map(Mul), &[_, scale]) = (&op.kind, &op.operands[..]) else { return None };
        if self.definitions.values.ty(scale) != FLOAT || !self.derived.contains(op.results[0]) {
            return None;
        }
        let (mut tiles, mut absorbed, mut exponentials) = (vec![op.results[0]], 0, 0);
        self.follow(self.body, &mut tiles, &mut absorbed, &mut exponentials);
        let uses: u32 = tiles.iter().map(|tile| self.uses[tile.index()]).sum();
        (exponentials > 0 && absorbed + exponentials == uses).then_some(tiles)
    }

    fn follow(
        &self,
        block: &Block,
        tiles: &mut Vec<Value>,
        absorbed: &mut u32,
        exponentials: &mut u32,
    ) {
        let is_infinite = |value| {
            let constant = self.definitions.op(value).map(|op| &op.kind);
            matches!(constant, Some(&OpKind::Constant(bits)) if f32::from_bits(bits as u32).is_infinite())
        };
        for op in &block.ops {
            op.blocks.iter().for_each(|inner| self.follow(inner, tiles, absorbed, exponentials));
            *exponentials +=
                u32::from(self.exponent(op).is_some_and(|[tile, _]| tiles.contains(&tile)));
            match (&op.kind, &op.operands[..]) {
                (OpKind::Map(Select), &[_, a, b])
                    if tiles.contains(&a) && is_infinite(b)
                        || tiles.contains(&b) && is_infinite(a) =>
                {
                    *absorbed += 1;
                    tiles.push(op.results[0]);
                }
                (OpKind::Reduce { .. }, [tile]) if tiles.contains(tile) => {
                    *absorbed += u32::from(op.combiner() == Some(Max))
                }
                (OpKind::If, _) => {
                    for (i, &result) in op.results.iter().enumerate() {
                        if op
                            .blocks
                            .iter()
                            .all(|arm| arm.exit == Exit::Yield && tiles.contains(&arm.outputs[i]))
                        {
                            *absorbed += 2;
                            tiles.push(result);
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

struct Maker<'a> {
    values: &'a mut Values,
    ops: &'a mut Vec<Op>,
    at: Location,
}

impl Maker<'_> {
    fn float(&mut self, number: f32) -> Value {
        self.values.append(self.ops, OpKind::Constant(number.to_bits().into()), &[], FLOAT, self.at)
    }

    fn map(&mut self, op: ElementOp, operands: &[Value], ty: Type) -> Value {
        self.values.append(self.ops, OpKind::Map(op), operands, ty, self.at)
    }

    fn define(&mut self, result: Value, op: ElementOp, operands: &[Value]) {
        self.ops.push(Op::new(OpKind::Map(op), operands.to_vec(), vec![result], self.at));
    }

    /// Leaves the result of `multiply` short of the factor `deferred`.
    fn defer(&mut self, multiply: Op, deferred: Value) {
        let (tile, scale, result) =
            (multiply.operands[0], multiply.operands[1], multiply.results[0]);
        let [least, most, one] = [1e-30, 1e30, 1.0].map(|number| self.float(number));
        let bounds = [self.map(Gt, &[scale, least], FLAG), self.map(Lt, &[scale, most], FLAG)];
        let can_wait = self.map(And, &bounds, FLAG);
        self.define(deferred, Select, &[can_wait, scale, one]);
        let scaled = self.values.twin(result);
        let now = Block {
            outputs: vec![scaled],
            ..Block::of(vec![Op { results: vec![scaled], ..multiply }])
        };
        let later = Block { outputs: vec![tile], ..Block::default() };
        self.ops.push(Op {
            blocks: vec![later, now],
            ..Op::new(OpKind::If, vec![can_wait], vec![result], self.at)
        });
    }

    fn exponential(&mut self, op: &Op, tile: Value, deferred: Option<Value>, shift: Value) {
        let base = if op.kind == OpKind::Map(Exp) { std::f32::consts::LOG2_E } else { 1.0 };
        let (rebase, negated) = (self.float(base), self.float(-base));
        let factor = deferred.map_or(rebase, |scale| self.map(Mul, &[scale, rebase], FLOAT));
        // Equal for a whole row, so NVRTC computes it once.
        let addend = self.map(Mul, &[shift, negated], self.values.ty(shift));
        let exponent = self.map(MulAdd, &[tile, factor, addend], self.values.ty(tile));
        self.define(op.results[0], Exp2, &[exponent]);
    }
}
