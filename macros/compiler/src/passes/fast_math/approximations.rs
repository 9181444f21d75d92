//! Fuses products with sums, and puts the hardware's approximations in place of functions.
//!
//! Each approximation has a small relative error for operands of any size, subnormals included.

use super::{FLOAT, Maker};
use crate::analysis::{Exact, Fate, Sensitivities};
use crate::ir::ElementOp::*;
use crate::ir::*;

/// How far back the makers of an exponent are looked for, so that the pass stays linear.
const MAX_DISTANCE: usize = 32;

pub(super) fn approximate(kernel: &mut Kernel, sensitivities: &Sensitivities) {
    let (uses, values) = (kernel.body.count_uses(&kernel.values), &mut kernel.values);
    kernel.body.walk_blocks_mut(&mut |block| {
        // The position of each product that its one user may fuse with.
        let mut products: ValueMap<usize> = ValueMap::default();
        for mut op in std::mem::take(&mut block.ops) {
            let Some(&result) = op.results.first() else {
                block.ops.push(op);
                continue;
            };
            let ty = values.ty(result);
            let mut maker = Maker { values, ops: &mut block.ops, at: op.at };
            let product =
                |side: usize| products.get(op.operands[side]).map(|&position| (side, position));
            match op.kind {
                OpKind::Map(Mul)
                    if matches!(ty.element, Element::F32 | Element::F64)
                        && uses[result.index()] == 1
                        && sensitivities.of(result).exact < Exact::Formulas =>
                {
                    products.insert(result, maker.ops.len());
                }
                // A reduction of a whole tile flattens it first.
                OpKind::Reshape
                    if uses[result.index()] == 1
                        && let Some((_, position)) = product(0) =>
                {
                    products.insert(result, position);
                }
                OpKind::Map(Add | Sub)
                    if !sensitivities.is_of_softmax(result)
                        && let Some((side, position)) = product(0).or_else(|| product(1))
                        && maker.values.ty(maker.ops[position].results[0]) == ty =>
                {
                    fuse(&mut maker, &mut op, side, position)
                }
                OpKind::Reduce { .. }
                    if op.combiner() == Some(Add)
                        && let Some((_, position)) = product(0) =>
                {
                    maker.ops[position].kind = OpKind::Map(FusibleMul)
                }
                OpKind::Map(map) if ty.element.is_half() || ty.element == Element::F32 => {
                    replace(&mut maker, &mut op, map, sensitivities)
                }
                _ => {}
            }
            block.ops.push(op);
        }
    });
}

/// Makes `sum` a multiply-add. Its operand `side` is the product at `position`.
fn fuse(maker: &mut Maker, sum: &mut Op, side: usize, position: usize) {
    let mut operands = maker.ops[position].operands.clone();
    operands.push(sum.operands[1 - side]);
    if sum.kind == OpKind::Map(Sub) {
        operands[2 - side] = maker.map(Neg, &[operands[2 - side]]);
    }
    (sum.kind, sum.operands) = (OpKind::Map(MulAdd), operands);
}

fn replace(maker: &mut Maker, op: &mut Op, map: ElementOp, sensitivities: &Sensitivities) {
    let result = op.results[0];
    let (fate, exact) = (sensitivities.of(result).fate, sensitivities.of(result).exact);
    let is_single = maker.values.ty(result).element == Element::F32;
    op.kind = OpKind::Map(match map {
        Div if exact == Exact::Nothing => FastDiv,
        Recip if exact == Exact::Nothing => FastRecip,
        Sqrt if exact == Exact::Nothing => FastSqrt,
        Exp2 if can_flush(result, sensitivities) => FlushedExp2,
        Exp if is_single && can_flush(result, sensitivities) => {
            let base = maker.float(std::f32::consts::LOG2_E);
            op.operands[0] = maker.map(Mul, &[op.operands[0], base]);
            FlushedExp2
        }
        Exp | Exp2 | Ln | Log2 if !can_approximate(result, sensitivities) => map,
        Exp => FastExp,
        Exp2 if let Some(half) = half_exponent(maker, op.operands[0]) => {
            op.operands = vec![maker.map(FlushedExp2, &[half]); 2];
            Mul
        }
        Exp2 => FastExp2,
        _ if exact >= Exact::Reductions => map,
        Ln => FastLn,
        Log2 => FastLog2,
        Sigmoid => FastSigmoid,
        Erf => FastErf,
        // It has only 11 bits, of which `exp` could leave none.
        Tanh if fate < Fate::Amplified => FastTanh,
        _ => map,
    });
}

/// Half of `dot(..) * scale - shift`, with the same roundings and no more instructions. The root of a
/// subnormal power is normal, so squaring it is the cheapest way not to flush.
fn half_exponent(maker: &mut Maker, exponent: Value) -> Option<Value> {
    let made =
        |value: Value| maker.ops.iter().rev().take(MAX_DISTANCE).find(|op| op.results == [value]);
    let parts = |value: Value, map: ElementOp| {
        made(value)
            .filter(|op| op.kind == OpKind::Map(map))
            .map(|op| [op.operands[0], op.operands[1]])
    };
    let [product, shift] = parts(exponent, Sub)?;
    let [scores, scale] = parts(product, Mul)?;
    made(scores).filter(|op| op.is_dot() && maker.values.ty(scale) == FLOAT)?;
    let [half, minus_half] = [0.5, -0.5].map(|number| maker.float(number));
    let scale = maker.map(Mul, &[scale, half]);
    let product = maker.map(Mul, &[scores, scale]);
    Some(maker.map(MulAdd, &[shift, minus_half, product]))
}

/// Whether a power or a logarithm may be approximated.
pub(super) fn can_approximate(result: Value, sensitivities: &Sensitivities) -> bool {
    let is_weight = sensitivities.is_of_softmax(result);
    sensitivities.of(result).exact < if is_weight { Exact::Everything } else { Exact::Formulas }
}

/// Whether a power that is subnormal may count as zero, since it is weighed against one of 1.
pub(super) fn can_flush(power: Value, sensitivities: &Sensitivities) -> bool {
    sensitivities.is_of_softmax(power)
        && can_approximate(power, sensitivities)
        && sensitivities.of(power).fate < Fate::Amplified
}
