//! How the elements of one tile relate to those of another that is no larger.

use crate::types::Shape;

/// Unoptimised, a copy of these is much quicker than a range.
const COUNTING: [u32; 32] = {
    let (mut numbers, mut bit) = ([0; 32], 0);
    while bit < 32 {
        numbers[bit] = bit as u32;
        bit += 1;
    }
    numbers
};

/// For each bit of an element's number in the small tile, the bit that it equals in the large one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BitMap(pub(crate) Vec<u32>);

impl BitMap {
    pub(crate) fn identity(bits: u32) -> Self {
        Self(COUNTING[..bits as usize].to_vec())
    }

    /// From `operand` to a `result` that has each of its axes at `result_axis`.
    pub(crate) fn of_axes(
        operand: Shape,
        result: Shape,
        result_axis: impl Fn(usize) -> usize,
    ) -> Self {
        let mut bits = Vec::new();
        for axis in (0..operand.rank()).rev() {
            bits.extend(result.axis_bits(result_axis(axis)).take(operand.side_bits(axis) as usize));
        }
        Self(bits)
    }

    /// From what is left of `shape` when `axis` is taken out.
    pub(crate) fn without_axis(shape: Shape, axis: usize) -> Self {
        let removed = shape.axis_bits(axis);
        Self((0..removed.start).chain(removed.end..shape.bits()).collect())
    }

    /// This map, and then `outer`.
    pub(crate) fn then(&self, outer: &Self) -> Self {
        Self(self.pick(&outer.0))
    }

    /// Turns something said of each bit of the large tile into the same of the small one.
    pub(crate) fn pick<T: Copy>(&self, large: &[T]) -> Vec<T> {
        self.0.iter().map(|&bit| large[bit as usize]).collect()
    }

    /// The small tile's bit that equals `large`.
    pub(crate) fn source_of(&self, large: u32) -> Option<u32> {
        self.0.iter().position(|&bit| bit == large).map(|bit| bit as u32)
    }

    pub(crate) fn is_identity(&self, large_bits: u32) -> bool {
        self.0 == COUNTING[..large_bits as usize]
    }
}
