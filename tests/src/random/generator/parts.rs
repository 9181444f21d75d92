//! Sides of any length and parts of tiles, which only the odd series has.

use super::Generator;
use super::values::{Value, len};

impl Generator {
    /// A power of two, or in the odd series often a length between it and its half.
    pub(super) fn shortened(&self, side: usize) -> usize {
        if !self.has_odd_sides || side < 4 {
            return side;
        }
        match self.dice.below(10) {
            0..=3 => side,
            4..=6 => (side * self.dice.pick(&[10, 11, 12, 12, 14])).div_ceil(16),
            _ => side - self.dice.below(side / 2),
        }
    }

    /// The same for `[M, K, N]`. Most that suit Hopper still do, and are split with no padding.
    pub(super) fn shortened_product(&self, sides: [usize; 3]) -> [usize; 3] {
        if !(self.has_odd_sides && self.suits_hopper) || self.dice.percent(25) {
            return sides.map(|side| self.shortened(side));
        }
        let split = |side: usize| match side {
            ..32 => side,
            32 => self.dice.pick(&[32, 48, 48]),
            _ => side * self.dice.pick(&[if side > 64 { 5 } else { 6 }, 6, 8]) / 8,
        };
        [sides[0], split(sides[1]), split(sides[2])]
    }

    /// A slice, a row or an element, at a constant position or at one that is known only at run time.
    pub(super) fn part(&mut self) {
        let tile = self.any_tile();
        let (axis, mut shape) = (self.dice.below(tile.shape.len()), tile.shape.clone());
        let side = shape[axis];
        let text = match self.dice.below(8) {
            0 | 1 if shape.len() > 1 => {
                shape.remove(axis);
                format!("{tile}.index_axis({axis}, {})", self.position(side, 1))
            }
            0..=2 => {
                let positions: Vec<String> =
                    shape.drain(..).map(|side| self.position(side, 1)).collect();
                format!("{tile}[[{}]]", positions.join(", "))
            }
            _ => {
                let is_aligned = self.dice.percent(50);
                shape[axis] = match is_aligned {
                    true => 1 << side.ilog2().saturating_sub(self.dice.pick(&[0, 1, 1, 2, 3])),
                    false => 1 + self.dice.below(side),
                };
                let (len, step) = (shape[axis], if is_aligned { shape[axis] } else { 1 });
                let start = self.position((side - len) / step + 1, step);
                format!("{tile}.slice_axis({axis}, {start}..{start} + {len})")
            }
        };
        let part = self.rearranged(&tile, text, &shape);
        self.offer(part);
    }

    /// One of the first `count` multiples of `step`, or rarely the next, which is a fault.
    fn position(&mut self, count: usize, step: usize) -> String {
        if self.dice.percent(70) {
            return (self.dice.below(count) * step).to_string();
        }
        let count = count + usize::from(self.may_fault && self.dice.percent(30));
        let (name, offset) = (self.fresh_name(), self.offset());
        self.program.push(format!("let {name} = ({offset} + n + id) % {count};"));
        format!("{name} * {step}")
    }

    /// Either half of a tile along `axis`.
    pub(super) fn half_of(&mut self, tile: &Value, axis: usize) -> Value {
        let mut shape = tile.shape.clone();
        shape[axis] /= 2;
        let range = self.dice.pick(&["..N", "N.."]).replace('N', &shape[axis].to_string());
        self.rearranged(tile, format!("{tile}.slice_axis({axis}, {range})"), &shape)
    }

    pub(super) fn concat(&mut self) {
        let mut first = self.any_tile();
        let axis = self.dice.below(first.shape.len());
        if len(&first.shape) >= 1 << self.size_bits && first.shape[axis].is_multiple_of(2) {
            first = self.half_of(&first, axis);
        }
        let mut shape = first.shape.clone();
        if self.dice.percent(50) {
            shape[axis] = 1 + self.dice.below(shape[axis]);
        }
        let second = self.exact(first.ty, &shape);
        shape[axis] += first.shape[axis];
        let (a, b) = if self.dice.percent(50) { (&first, &second) } else { (&second, &first) };
        self.define(format!("{a}.concat({axis}, {b})"), first.ty, &shape);
    }
}
