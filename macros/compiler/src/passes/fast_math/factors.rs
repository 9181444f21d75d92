//! Leaves one product for each element of `tile * a * b` and of `tile / d`, where `a`, `b` and `d`
//! are the same for many elements. If `a * b` or `1 / d` is out of range, a rare path does as written.

use super::{FLOAT, Maker};
use crate::analysis::{Definitions, Exact, Fate, Sensitivities};
use crate::ir::ElementOp::*;
use crate::ir::*;

pub(super) fn merge_factors(kernel: &mut Kernel, sensitivities: &Sensitivities) {
    let (body, old_values) = (kernel.body.clone(), kernel.values.clone());
    let definitions = Definitions::new(&body, &old_values);
    let mut merger = Merger { definitions, sensitivities, scaled: ValueMap::default() };
    merger.block(&mut kernel.body, &mut kernel.values);
}

struct Merger<'a> {
    definitions: Definitions<'a>,
    sensitivities: &'a Sensitivities,
    /// The products of a tile and a scalar.
    scaled: ValueMap<[Value; 2]>,
}

impl Merger<'_> {
    fn block(&mut self, block: &mut Block, values: &mut Values) {
        for mut op in std::mem::take(&mut block.ops) {
            op.blocks.iter_mut().for_each(|inner| self.block(inner, values));
            if let (&OpKind::Map(map @ (Mul | Div)), &[tile, by]) = (&op.kind, &op.operands[..])
                && values.is_tile(tile)
                && values.ty(tile).element == Element::F32
                && self.sensitivities.of(op.results[0]).exact == Exact::Nothing
            {
                let mut maker = Maker { values, ops: &mut block.ops, at: op.at };
                // `tile * a` may underflow to a zero that a root takes, where `tile * (a * b)` is negative.
                let can_merge = self.sensitivities.of(op.results[0]).fate < Fate::Amplified;
                let inner = self.scaled.get(tile).copied().filter(|_| can_merge);
                if let Some(factors) = self.factors(&mut maker, map, [tile, by], inner) {
                    (op.kind, op.operands) = (OpKind::Map(Mul), factors.into());
                    if values.ty(factors[1]) == FLOAT {
                        self.scaled.insert(op.results[0], factors);
                    }
                }
            }
            block.ops.push(op);
        }
    }

    /// Two values whose product is `tile * by` or `tile / by`, the one that is shared last.
    /// `inner` is the factors of `tile`, if the second may merge with `by`.
    fn factors(
        &self,
        maker: &mut Maker,
        map: ElementOp,
        [tile, by]: [Value; 2],
        inner: Option<[Value; 2]>,
    ) -> Option<[Value; 2]> {
        let is_scalar = maker.values.ty(by) == FLOAT;
        let inner = inner.filter(|_| is_scalar);
        if map == Mul && inner.is_none() {
            return is_scalar.then_some([tile, by]);
        }
        if !is_scalar {
            return self.definitions.is_repeated(by).then(|| by_reciprocal(maker, tile, by));
        }
        let one = maker.float(1.0);
        let [source, first] = inner.unwrap_or([tile, one]);
        let factor = maker.map(map, &[first, by]);
        let is_extreme = maker.is_extreme(factor);
        let scaled = inner.map_or(tile, |factors| maker.map(Mul, &factors));
        // `FastDiv` has no branch, and is within rounding for any operands.
        let as_written = maker.map(if map == Div { FastDiv } else { Mul }, &[scaled, by]);
        Some([
            maker.map(RareSelect, &[is_extreme, as_written, source]),
            maker.map(Select, &[is_extreme, one, factor]),
        ])
    }
}

/// The factors of `tile / by`. An extreme divisor is first scaled into range, and `tile` with it.
fn by_reciprocal(maker: &mut Maker, tile: Value, by: Value) -> [Value; 2] {
    let [one, up, down] = [1.0, 16_777_216.0, 0.25].map(|number| maker.float(number));
    let (is_extreme, size) = (maker.is_extreme(by), maker.map(Abs, &[by]));
    let is_small = maker.map(Lt, &[size, one]);
    let scale = maker.map(Select, &[is_small, up, down]);
    let [scaled_tile, scaled_divisor] = [tile, by].map(|side| maker.map(Mul, &[side, scale]));
    let divisor = maker.map(Select, &[is_extreme, scaled_divisor, by]);
    [maker.map(RareSelect, &[is_extreme, scaled_tile, tile]), maker.map(FastRecip, &[divisor])]
}
