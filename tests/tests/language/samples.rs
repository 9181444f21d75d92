//! Inputs: edge cases first, then numbers that look random and are the same in every run.

use tile_kernel::prelude::*;

/// A hash of `i` (SplitMix64's).
pub fn noise(i: usize) -> u64 {
    let mut x = (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// `len` numbers from `-limit` to `limit`.
pub fn small(len: usize, limit: i32) -> Vec<i32> {
    (0..len).map(|i| (noise(i) % (2 * limit as u64 + 1)) as i32 - limit).collect()
}

/// `len` values of any type, among which a misplaced one shows.
pub fn distinct<T: Element>(len: usize) -> Vec<T> {
    let range = if size_of::<T>() < 4 { 251 } else { 1 << 24 };
    let value = |i| (noise(i) % range) as i32 - range as i32 / 2;
    (0..len).map(|i| if T::NAME == "bool" { value(i) & 1 } else { value(i) }.cast()).collect()
}

/// 32 integers.
pub fn integers<T: Int>() -> Vec<T> {
    let bits = i64::from(T::BITS);
    let near_zero = [0, 1, 2, 3, 7, 8, 100, -1, -2, -3, -7, -8, bits - 1, bits, bits + 1];
    let mut values: Vec<T> = near_zero.map(Element::cast).to_vec();
    let half = T::MAX / 2.cast();
    values.extend([T::MIN, T::MIN + T::ONE, T::MAX, T::MAX - T::ONE, half, half + T::ONE]);
    values.extend((0..11).map(|i| (noise(i) >> (i * 5)).cast::<T>()));
    values
}

/// 32 floats.
pub fn floats<T: Float>() -> Vec<T> {
    let plain = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 2.0, 3.0, -7.0, 0.1, 1e-3, 60.25];
    let mut values: Vec<T> = plain.map(Element::cast::<T>).to_vec();
    let subnormal = T::MIN_POSITIVE * T::EPSILON * 3.cast();
    values.extend([T::NAN, T::INFINITY, T::NEG_INFINITY, T::MAX, T::MIN, T::MIN_POSITIVE]);
    values.extend([subnormal, T::ONE + T::EPSILON, T::ONE - T::EPSILON]);
    values.extend((0..8).map(|i| (noise(i) as i64 as f64 / 2f64.powi(63 - i as i32)).cast::<T>()));
    values
}

/// A function of each index of `shape`, in row-major order.
pub fn tabulate<T, const RANK: usize>(
    shape: [usize; RANK],
    element: impl FnMut([usize; RANK]) -> T,
) -> Vec<T> {
    let index = |mut number: usize| {
        let mut index = shape;
        for side in index.iter_mut().rev() {
            (*side, number) = (number % *side, number / *side);
        }
        index
    };
    (0..shape.iter().product()).map(index).map(element).collect()
}

/// The values that a variant gives these constants.
pub fn constants<const N: usize>(variant: &tile_kernel::Variant, names: [&str; N]) -> [usize; N] {
    names.map(|name| variant.constant(name).expect("the kernel has this constant"))
}
