//! The numbers that a launch is given.

use crate::random::generator::Dice;
use crate::random::generator::floats::Contents;

#[rustfmt::skip]
const SPECIALS: &[f32] = &[
    0.0, -0.0, 1.0, -1.0, 1e-45, -1e-40, f32::MIN_POSITIVE, 65_504.0, f32::MAX, f32::MIN,
    f32::INFINITY, f32::NEG_INFINITY, f32::NAN,
];
const MASKS: &[f32] = &[-1e4, -1e10, -1e30, f32::MIN, f32::NEG_INFINITY];

/// One input, in row-major order. `extremes` is the percentage of inputs that are not near 1.
pub(super) fn draw(
    dice: &Dice,
    contents: Contents,
    [rows, columns]: [usize; 2],
    extremes: usize,
) -> Vec<f32> {
    let is_extreme = dice.percent(extremes);
    let is_positive = dice.percent(if contents == Contents::Scale { 85 } else { 30 });
    let is_negative = dice.percent(20);
    let near_one = || {
        let size = f64::from(f32::from_bits(0x3f00_0000 + dice.below(1 << 24) as u32));
        if is_positive || !is_negative && dice.percent(50) { size } else { -size }
    };
    // From the least subnormal to the greatest number, or where `exp` is near either.
    let size = || match dice.below(6) {
        _ if !is_extreme => dice.pick(&[0.1, 1.0, 1.0, 3.0]),
        0 => dice.pick(&[70.0, 100.0, 1e3, 1e5]),
        1 => 2f64.powi(dice.pick(&[-140, -127, -100, -64, 63, 100, 126, 127])),
        2 => 2f64.powi(dice.below(80) as i32 - 40),
        _ => 2f64.powi(dice.below(277) as i32 - 149),
    };
    let (style, common) = (dice.below(4), size());
    let specials = if is_extreme { dice.pick(&[0, 0, 1, 10]) } else { 0 };
    let mut numbers = Vec::new();
    for _ in 0..rows {
        let (of_row, constant) = (size(), near_one());
        let (mask, masked) = (dice.pick(MASKS), dice.pick(&[0, 50, 90, 100]));
        numbers.extend((0..columns).map(|_| match style {
            _ if contents == Contents::Mask && dice.percent(masked) => mask,
            _ if contents == Contents::Mask => 0.0,
            _ if dice.percent(specials) => dice.pick(SPECIALS),
            0 => (near_one() * common) as f32,
            1 => (near_one() * of_row) as f32,
            2 => (constant * of_row) as f32,
            _ => (near_one() * size()) as f32,
        }));
    }
    numbers
}
