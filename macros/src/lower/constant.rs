//! Arithmetic at compile time, with the meaning that it has at run time.

use tile_kernel_compiler::ir::{Element, ElementOp, Slot};

use super::value::Operand;
use crate::tree::Associated;

pub(super) fn wrapped(element: Element, value: i128) -> Operand {
    Operand::Constant(element, element.wrap(value))
}

/// `None` unless every operand is a constant. A division by zero is left to fault at run time.
pub(super) fn evaluate(op: ElementOp, operands: &[Operand]) -> Option<Operand> {
    use ElementOp::*;
    let (mut values, mut element) = ([0; 3], Element::Bool);
    for ((value, operand), slot) in values.iter_mut().zip(operands).zip(op.signature().operands) {
        let Operand::Constant(ty, constant) = *operand else { return None };
        *value = constant;
        element = if *slot == Slot::Subject { ty } else { element };
    }
    let [a, b, c] = values;
    if op.divides() && b == 0 {
        return None;
    }
    let (bits, (low, high)) = (8 * element.bytes(), element.range());
    let (word, shift) = ((a & (high - low)) as u128, b as u32 % bits);
    let ceiling = || a / b + i128::from(a % b != 0 && (a < 0) == (b < 0));
    let result = match op {
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div => a / b,
        Rem => a % b,
        Neg => -a,
        Not => !a,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << shift,
        Shr => a >> shift,
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        Gt => (a > b).into(),
        Ge => (a >= b).into(),
        Select if a != 0 => b,
        Select => c,
        Min => a.min(b),
        Max => a.max(b),
        Clamp if a < b => b,
        Clamp => a.min(c),
        Abs => a.abs(),
        Signum => a.signum(),
        DivEuclid => a.div_euclid(b),
        RemEuclid => a.rem_euclid(b),
        DivCeil => ceiling(),
        NextMultipleOf => ceiling() * b,
        SaturatingAdd => (a + b).clamp(low, high),
        SaturatingSub => (a - b).clamp(low, high),
        MulHigh => a.wrapping_mul(b) >> bits,
        Pow => a.wrapping_pow(b as u32),
        RotateLeft => (word << shift | word >> (bits - shift)) as i128,
        RotateRight => (word >> shift | word << (bits - shift)) as i128,
        ReverseBits => (word.reverse_bits() >> (128 - bits)) as i128,
        CountOnes => word.count_ones().into(),
        LeadingZeros => (word.leading_zeros() + bits - 128).into(),
        TrailingZeros => word.trailing_zeros().min(bits).into(),
        _ => return None,
    };
    Some(match op.signature().result {
        Slot::Subject => wrapped(element, result),
        Slot::Fixed(fixed) => wrapped(fixed, result),
    })
}

pub(super) fn of_integer(element: Element, constant: Associated) -> Operand {
    match constant {
        Associated::One => Operand::Constant(element, 1),
        Associated::Min => Operand::Constant(element, element.range().0),
        Associated::Max => Operand::Constant(element, element.range().1),
        _ => Operand::Constant(element, 0),
    }
}

pub(super) fn count(element: Element, constant: Associated) -> Operand {
    let bits = i128::from(8 * element.bytes());
    let count = match constant {
        Associated::Bits => bits,
        _ if element.is_float() => i128::from(float_format(element).0) + 1,
        _ => bits - i128::from(element.is_signed()),
    };
    Operand::Constant(Element::U32, count)
}

/// The bits of the fraction, and the greatest exponent.
fn float_format(element: Element) -> (i64, i64) {
    match element {
        Element::F16 => (10, 15),
        Element::BF16 => (7, 127),
        Element::F32 => (23, 127),
        _ => (52, 1023),
    }
}

pub(super) fn of_float(element: Element, constant: Associated) -> f64 {
    let (fraction_bits, max_exponent) = float_format(element);
    let power_of_two = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let epsilon = power_of_two(-fraction_bits);
    let max = (2.0 - epsilon) * power_of_two(max_exponent);
    match constant {
        Associated::Zero | Associated::Bits | Associated::Precision => 0.0,
        Associated::One => 1.0,
        Associated::Min => -max,
        Associated::Max => max,
        Associated::Infinity => f64::INFINITY,
        Associated::NegInfinity => f64::NEG_INFINITY,
        Associated::Nan => f64::NAN,
        Associated::Epsilon => epsilon,
        Associated::MinPositive => power_of_two(1 - max_exponent),
    }
}
