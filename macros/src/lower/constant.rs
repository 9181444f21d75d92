//! Arithmetic at compile time, with the meaning that it has at run time.

use tile_kernel_compiler::ir::{Element, ElementOp, Slot};

use super::value::Operand;
use crate::tree::Associated;

pub(super) fn wrapped(element: Element, value: i128) -> Operand {
    Operand::Constant(element, element.wrap(value))
}

/// `None` unless every operand is a constant. A division by zero is left to fault at run time.
pub(super) fn evaluate(op: ElementOp, operands: &[Operand]) -> Option<Operand> {
    let (mut values, mut element) = ([0; 3], Element::Bool);
    for ((value, operand), slot) in values.iter_mut().zip(operands).zip(op.signature().operands) {
        let Operand::Constant(ty, constant) = *operand else { return None };
        *value = constant;
        element = if *slot == Slot::Subject { ty } else { element };
    }
    let result = op.evaluate(values, element)?;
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
