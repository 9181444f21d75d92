//! Turns `exp(product * scale - shift)` into one multiply-add before `exp2`.
//!
//! The scale must first get past what usually lies between: masks that select an infinity, the
//! branches round those, and a maximum. Only a positive scale can, so any other is applied where
//! it stood, under a branch, and 1 goes on in its place.
//!
//! The multiply-add rounds the shift on its own, so an element that equals the shift no longer gives
//! an exponent of 0, but one that grows with the shift. A row with a large shift therefore takes a
//! rare path, which subtracts as the kernel is written and leaves the multiply-add nothing to add.

use super::approximations::{can_approximate, can_flush};
use super::{FLOAT, Maker};
use crate::analysis::{Definitions, Sensitivities, derived_from_dots};
use crate::ir::ElementOp::*;
use crate::ir::*;

/// Up to this shift, in powers of two, the multiply-add costs a power at most 2 parts in 10⁵.
const MAX_FOLDED_SHIFT: f32 = 128.0;

pub(super) fn fold_scales(kernel: &mut Kernel, sensitivities: &Sensitivities) {
    if !kernel.body.any(&mut |op| op.is_dot()) {
        return;
    }
    let (body, values) = (kernel.body.clone(), kernel.values.clone());
    let survey = Survey::new(&body, &values, kernel, sensitivities);
    let mut deferred = ValueMap::default();
    for (tile, source) in survey.deferrable() {
        let inherited = source.and_then(|source| deferred.get(source).copied());
        deferred.insert(tile, inherited.unwrap_or_else(|| kernel.values.add(FLOAT)));
    }
    let values = &mut kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        for mut op in std::mem::take(&mut block.ops) {
            let mut maker = Maker { values, ops: &mut block.ops, at: op.at };
            let scale_of = |tile: Option<&Value>| deferred.get(*tile?).copied();
            match (&op.kind, survey.exponent(&op)) {
                (_, Some([tile, shift])) => {
                    let flushes = can_flush(op.results[0], sensitivities);
                    maker.exponential(&op, [tile, shift], scale_of(Some(&tile)), flushes)
                }
                (OpKind::Map(Mul), _) if let Some(scale) = scale_of(op.results.first()) => {
                    maker.defer(op, scale)
                }
                (OpKind::Reduce { .. }, _) if let Some(scale) = scale_of(op.operands.first()) => {
                    let (result, unscaled) = (op.results[0], maker.values.twin(op.results[0]));
                    maker.ops.push(Op { results: vec![unscaled], ..op });
                    maker.define(result, Mul, &[unscaled, scale]);
                }
                (OpKind::If, _) => {
                    for i in 0..op.results.len() {
                        if let Some(scale) = scale_of(op.results.get(i)) {
                            op.results.push(scale);
                            op.blocks
                                .iter_mut()
                                .for_each(|arm| arm.outputs.extend(scale_of(arm.outputs.get(i))));
                        }
                    }
                    block.ops.push(op);
                }
                _ => block.ops.push(op),
            }
        }
    });
}

struct Survey<'a> {
    definitions: Definitions<'a>,
    derived: ValueMap<()>,
    uses: Vec<u32>,
    body: &'a Block,
    sensitivities: &'a Sensitivities,
}

impl<'a> Survey<'a> {
    fn new(
        body: &'a Block,
        values: &'a Values,
        kernel: &Kernel,
        sensitivities: &'a Sensitivities,
    ) -> Self {
        let (derived, uses) = (derived_from_dots(kernel), body.count_uses(values));
        Self { definitions: Definitions::new(body, values), derived, uses, body, sensitivities }
    }

    /// The `tile` and `shift` of `exp(tile - shift)`, where the shift is the same along each row.
    /// A thread holds few rows of a product, so it has few shifts to test.
    fn exponent(&self, op: &Op) -> Option<[Value; 2]> {
        let OpKind::Map(Exp | Exp2) = op.kind else { return None };
        let difference =
            self.definitions.op(op.operands[0]).filter(|op| op.kind == OpKind::Map(Sub))?;
        let [tile, shift] = difference.operands[..] else { return None };
        let ty = |value| self.definitions.values.ty(value);
        let columns = ty(tile).shape.axis_bits(ty(tile).shape.rank().checked_sub(1)?);
        let is_of_rows = !self.definitions.root(shift).1.0.iter().any(|bit| columns.contains(bit));
        let suits = ty(tile).element == Element::F32
            && self.derived.contains(tile)
            && can_approximate(op.results[0], self.sensitivities)
            && self.uses[op.operands[0].index()] == 1;
        (suits && is_of_rows && !columns.is_empty()).then_some([tile, shift])
    }

    /// The tiles that can go without a scale, since every use takes it in or passes it on. Each
    /// comes after the one whose scale it keeps, if there is such.
    fn deferrable(&self) -> Vec<(Value, Option<Value>)> {
        let mut tiles = Vec::new();
        self.follow(self.body, &mut tiles);
        let is_sound = |family: Value| {
            let members = || tiles.iter().filter(|scaled| scaled.family == family);
            members().all(|scaled| scaled.taken == self.uses[scaled.tile.index()])
                && members().any(|scaled| scaled.is_exponent)
        };
        tiles
            .iter()
            .filter(|scaled| is_sound(scaled.family))
            .map(|scaled| (scaled.tile, scaled.source))
            .collect()
    }

    fn follow(&self, block: &Block, tiles: &mut Vec<Scaled>) {
        let is_infinite = |value| {
            let constant = self.definitions.op(value).map(|op| &op.kind);
            matches!(constant, Some(&OpKind::Constant(bits)) if f32::from_bits(bits as u32).is_infinite())
        };
        for op in &block.ops {
            op.blocks.iter().for_each(|inner| self.follow(inner, tiles));
            if let Some(scaled) = self.exponent(op).and_then(|[tile, _]| Scaled::take(tiles, tile))
            {
                scaled.is_exponent = true;
            }
            match (&op.kind, &op.operands[..]) {
                (OpKind::Map(Mul), &[_, scale])
                    if self.definitions.values.ty(scale) == FLOAT
                        && self.derived.contains(op.results[0]) =>
                {
                    tiles.push(Scaled::new(op.results[0], op.results[0], None));
                }
                (OpKind::Map(Select), &[_, tile, other] | &[_, other, tile])
                    if is_infinite(other) =>
                {
                    let family = Scaled::take(tiles, tile).map(|scaled| scaled.family);
                    tiles.extend(
                        family.map(|family| Scaled::new(op.results[0], family, Some(tile))),
                    );
                }
                (OpKind::Reduce { .. }, &[tile]) if op.combiner() == Some(Max) => {
                    _ = Scaled::take(tiles, tile)
                }
                (OpKind::If, _) if op.blocks.iter().all(|arm| arm.exit == Exit::Yield) => {
                    for (i, &result) in op.results.iter().enumerate() {
                        let arms = [0, 1].map(|arm| op.blocks[arm].outputs[i]);
                        if arms.iter().all(|&tile| tiles.iter().any(|scaled| scaled.tile == tile)) {
                            let families = arms
                                .map(|tile| Scaled::take(tiles, tile).map(|scaled| scaled.family));
                            let joined = tiles
                                .iter_mut()
                                .filter(|scaled| families.contains(&Some(scaled.family)));
                            joined.for_each(|scaled| scaled.family = result);
                            tiles.push(Scaled::new(result, result, None));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

/// A tile that might go without its scale.
struct Scaled {
    tile: Value,
    /// Names the tiles that must all do so, or none.
    family: Value,
    source: Option<Value>,
    /// How many of its uses allow that.
    taken: u32,
    is_exponent: bool,
}

impl Scaled {
    fn new(tile: Value, family: Value, source: Option<Value>) -> Self {
        Self { tile, family, source, taken: 0, is_exponent: false }
    }

    fn take(tiles: &mut [Self], tile: Value) -> Option<&mut Self> {
        let scaled = tiles.iter_mut().find(|scaled| scaled.tile == tile)?;
        scaled.taken += 1;
        Some(scaled)
    }
}

impl Maker<'_> {
    /// Leaves the result of `multiply` short of the factor `deferred`.
    fn defer(&mut self, multiply: Op, deferred: Value) {
        let (tile, scale, result) =
            (multiply.operands[0], multiply.operands[1], multiply.results[0]);
        let [least, most, one] = [1e-30, 1e30, 1.0].map(|number| self.float(number));
        let bounds = [self.map(Gt, &[scale, least]), self.map(Lt, &[scale, most])];
        let can_wait = self.map(And, &bounds);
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

    /// Defines the result of `op`. The tile lacks the factor `deferred`.
    fn exponential(
        &mut self,
        op: &Op,
        [tile, shift]: [Value; 2],
        deferred: Option<Value>,
        flushes: bool,
    ) {
        let base = if op.kind == OpKind::Map(Exp) { std::f32::consts::LOG2_E } else { 1.0 };
        // What depends on the shift alone is equal for a whole row, so NVRTC computes it once.
        let (size, limit) = (self.map(Abs, &[shift]), self.float(MAX_FOLDED_SHIFT / base));
        let is_large = self.map(Gt, &[size, limit]);
        let scaled = deferred.map_or(tile, |scale| self.map(Mul, &[tile, scale]));
        let mut difference = self.map(Sub, &[scaled, shift]);
        if let Some(scale) = deferred {
            // As a tile, the reciprocal is computed on the rare path alone.
            let one = self.float(1.0);
            let divisor = self.map(Select, &[is_large, scale, one]);
            let inverse = self.map(FastRecip, &[divisor]);
            difference = self.map(Mul, &[difference, inverse]);
        }

        // Where it may not flush, it squares the root, as `tk::fast_exp` does.
        let base = if flushes { base } else { base / 2.0 };
        let [rebase, negated, zero] = [base, -base, 0.0].map(|number| self.float(number));
        let factor = deferred.map_or(rebase, |scale| self.map(Mul, &[scale, rebase]));
        let addend = self.map(Mul, &[shift, negated]);
        let tile = self.map(RareSelect, &[is_large, difference, tile]);
        let select = if self.values.is_tile(shift) { RareSelect } else { Select };
        let addend = self.map(select, &[is_large, zero, addend]);
        let exponent = self.map(MulAdd, &[tile, factor, addend]);
        if flushes {
            self.define(op.results[0], FlushedExp2, &[exponent]);
        } else {
            let root = self.map(FlushedExp2, &[exponent]);
            self.define(op.results[0], Mul, &[root, root]);
        }
    }
}
