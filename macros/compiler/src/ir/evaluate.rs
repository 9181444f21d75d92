//! Integer arithmetic at compile time, with the meaning that it has at run time.

use super::{Element, ElementOp};

impl ElementOp {
    /// The result for integers or `bool`s of type `element`, before it wraps. Operands past the
    /// operation's own are ignored. `None` for a division by zero, or an operation on floats.
    pub fn evaluate(self, [a, b, c]: [i128; 3], element: Element) -> Option<i128> {
        use ElementOp::*;
        if self.divides() && b == 0 {
            return None;
        }
        let (bits, (low, high)) = (8 * element.bytes(), element.range());
        let (word, shift) = ((a & (high - low)) as u128, b as u32 % bits);
        let ceiling = || a / b + i128::from(a % b != 0 && (a < 0) == (b < 0));
        Some(match self {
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
            Min | Minimum => a.min(b),
            Max | Maximum => a.max(b),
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
        })
    }
}
