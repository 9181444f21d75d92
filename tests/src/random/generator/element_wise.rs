//! The element-wise operations whose every bit is specified.

use super::Generator;
use super::values::{Value, is_float, is_integer};

// `A` is the subject, `B` and `C` are operands of its type, `D` is one that is not zero, `N` is
// the subject with no NaN (whose sign is unspecified), `M` is a mask and `U` is a `u32`.

const ANY: &[&str] = &["M.select(A, B)", "M.select(B, A)"];
const COMPARISONS: &[&str] = &["A == B", "A != B", "A < B", "A <= B", "A > B", "B >= A"];
const BITS: &[&str] = &["!A", "A & B", "A | B", "B ^ A"];
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "A + B", "A + B", "A - B", "B - A", "A * B", "A * B + C", "A / D", "A % D", "A.min(B)",
    "A.max(B)", "A.clamp(B, C)", "A.div_euclid(D)", "A.rem_euclid(D)", "A.abs()", "A.signum()",
];
#[rustfmt::skip]
const INTEGERS: &[&str] = &[
    "A << B", "A >> B", "A >> 2", "A << 3", "A.saturating_add(B)", "A.saturating_sub(B)",
    "A.mul_high(B)", "A.div_ceil(D)", "A.next_multiple_of(D)", "A.pow(U % 5)", "A.rotate_left(U)",
    "A.rotate_right(U)", "A.reverse_bits()", "A.next_power_of_two()",
];
const COUNTS: &[&str] = &["A.count_ones()", "A.leading_zeros()", "A.trailing_zeros()"];
#[rustfmt::skip]
const FLOATS: &[&str] = &[
    "-A", "A.mul_add(B, C)", "A.recip()", "A.sqrt()", "A.floor()", "A.ceil()", "A.round()",
    "A.round_ties_even()", "A.trunc()", "A.fract()", "B.copysign(N)",
];
const CLASSES: &[&str] =
    &["A.is_nan()", "A.is_infinite()", "A.is_finite()", "N.is_sign_negative()"];
const SAME_SIZES: &[&[&str]] = &[
    &["i8", "u8"],
    &["i16", "u16", "f16", "bf16"],
    &["i32", "u32", "f32"],
    &["i64", "u64", "isize", "usize", "f64"],
];

impl Generator {
    pub(super) fn element_wise(&mut self) {
        let subject = self.any_value();
        let result = self.transformed(&subject);
        self.offer(result);
    }

    /// Applies an operation, which keeps the shape.
    pub(super) fn transformed(&mut self, subject: &Value) -> Value {
        let Value { ty, ref shape, .. } = *subject;
        let (templates, result) = match self.dice.below(20) {
            0 | 1 => return self.converted(subject),
            2 | 3 => (ANY, ty),
            4 | 5 => (COMPARISONS, "bool"),
            _ if ty == "bool" => (BITS, ty),
            6 | 7 if is_integer(ty) => (BITS, ty),
            8..=10 if is_integer(ty) => (INTEGERS, ty),
            11 if is_integer(ty) => (COUNTS, "u32"),
            6..=10 => (FLOATS, ty),
            11 => (CLASSES, "bool"),
            _ => (NUMBERS, ty),
        };
        let mut text = String::new();
        for symbol in self.dice.pick(templates).chars() {
            text += &match symbol {
                'A' => subject.name.clone(),
                'B' | 'C' => self.operand(ty, shape),
                'D' if is_float(ty) => self.operand(ty, shape),
                'D' if self.may_fault && self.dice.percent(30) => self.operand(ty, shape),
                'D' if self.dice.percent(50) => format!("{}{ty}", self.dice.pick(&[1, 2, 3, 8])),
                'D' => format!("({} | 1)", self.operand(ty, shape)),
                'N' => without_nan(subject),
                'M' => self.operand("bool", shape),
                'U' => self.operand("u32", shape),
                _ => symbol.to_string(),
            };
        }
        self.bind(text, result, shape)
    }

    fn converted(&mut self, subject: &Value) -> Value {
        let mut ty = self.any_type();
        let same_size = SAME_SIZES.iter().find(|types| types.contains(&subject.ty));
        let text = match (self.dice.below(6), same_size) {
            (0 | 1, Some(types)) => {
                ty = self.dice.pick(types);
                format!("{}.bit_cast::<{ty}>()", without_nan(subject))
            }
            (2, _) => {
                let fp8 = self.dice.pick(&["f8e4m3", "f8e5m2"]);
                format!("{subject}.cast::<{fp8}>().cast::<{ty}>()")
            }
            _ => format!("{subject}.cast::<{ty}>()"),
        };
        self.bind(text, ty, &subject.shape)
    }
}

fn without_nan(value: &Value) -> String {
    if is_float(value.ty) {
        format!("{value}.is_nan().select({}::ONE, {value})", value.ty)
    } else {
        value.name.clone()
    }
}
