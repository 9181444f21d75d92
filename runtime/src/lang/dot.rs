//! Matrix products.

mod panels;

use super::shape::{Shape, refuse};
use super::tile::Tile;
use crate::element::{Element, Num};

/// The matrix product of `[M, K]` and `[K, N]`, or of `[B, M, K]` and `[B, K, N]`.
///
/// It accumulates in `f32`, but in `i32` for `i8` and in `f64` for `f64`; that type is `Total`.
/// `acc += dot(a, b)` is one operation. `f32` inputs keep all their bits: [`dot_tf32`] is faster.
#[track_caller]
pub fn dot<T: Element, Total: Num>(a: Tile<T>, b: Tile<T>) -> Tile<Total> {
    let Some(shape) = product_shape(a.shape, b.shape) else { return Tile::default() };
    match T::NAME {
        "i8" => multiply_i32(a.cast(), b.cast(), shape).cast(),
        "f64" => multiply_f64(a.cast(), b.cast(), shape).cast(),
        _ => multiply_f32(a.cast(), b.cast(), shape).cast(),
    }
}

/// [`dot`] on tensor cores for `f32`: it first rounds each input to 10 bits of mantissa, ties to even.
#[track_caller]
pub fn dot_tf32(a: Tile<f32>, b: Tile<f32>) -> Tile<f32> {
    dot(a.map(round_to_tf32), b.map(round_to_tf32))
}

fn round_to_tf32(value: f32) -> f32 {
    let bits = value.to_bits();
    if value.is_nan() { value } else { f32::from_bits((bits + 0xfff + (bits >> 13 & 1)) & !0x1fff) }
}

/// [`dot`] for fp8, with the whole sum left in the tensor cores' accumulators, as in cuBLAS's fast
/// accumulation.
///
/// Those keep 14 bits, so a term that is below 2⁻¹³ of the sum so far is lost: with
/// `acc += dot_fast_accum(a, b)`, a sum of ones stops at 16,384. The CPU device sums in `f32`.
#[track_caller]
pub fn dot_fast_accum<T: Element>(a: Tile<T>, b: Tile<T>) -> Tile<f32> {
    dot(a, b)
}

#[track_caller]
fn product_shape(a: Shape, b: Shape) -> Option<Shape> {
    match (a.sides(), b.sides()) {
        (&[m, k], &[depth, n]) if k == depth => Shape::new(&[m, n]),
        (&[batch, m, k], &[count, depth, n]) if (batch, k) == (count, depth) => {
            Shape::new(&[batch, m, n])
        }
        _ => refuse(format_args!("`dot` cannot multiply {a:?} by {b:?}")),
    }
}

/// These are not generic, so they are compiled once, with this crate's optimisation level.
///
/// Each sum starts at zero and takes its terms in order. `$start` makes the sums of a matrix's
/// first rows and columns, and says how many of each.
macro_rules! products {
    ($($name:ident: $type:ty, $start:expr, |$sum:ident, $term:ident| $add:expr;)+) => {$(
        fn $name(a: Tile<$type>, b: Tile<$type>, shape: Shape) -> Tile<$type> {
            let (m, n) = (shape.side_from_end(1), shape.side_from_end(0));
            let k = a.shape.side_from_end(0);
            let mut product = vec![<$type>::ZERO; shape.len()];
            let operands = a.elements().chunks(m * k).zip(b.elements().chunks(k * n));
            for (sums, (a, b)) in product.chunks_mut(m * n).zip(operands) {
                let (rows_done, columns_done) = ($start)(a, b, &mut *sums, k, n);
                for (row, (sums, factors)) in sums.chunks_mut(n).zip(a.chunks(k)).enumerate() {
                    let first = if row < rows_done { columns_done } else { 0 };
                    if first == n {
                        continue;
                    }
                    // Whole rows of `b` keep the inner loop contiguous.
                    for (&factor, terms) in factors.iter().zip(b.chunks_exact(n)) {
                        let mut j = first;
                        while j < n {
                            let ($sum, $term) = (sums[j], factor * terms[j]);
                            sums[j] = $add;
                            j += 1;
                        }
                    }
                }
            }
            Tile::new(shape, product)
        }
    )+};
}

products! {
    multiply_i32: i32, |_, _, _, _, _| (0, 0), |sum, term| sum.wrapping_add(term);
    multiply_f32: f32, panels::multiply, |sum, term| sum + term;
    multiply_f64: f64, |_, _, _, _, _| (0, 0), |sum, term| sum + term;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lang::{arange, f16, full, ops};

    #[test]
    fn multiplies_each_matrix_of_a_batch() {
        let a = arange(2 * 4 * 8).reshape([2, 4, 8]).cast::<f16>();
        let b = arange(2 * 8 * 2).reshape([2, 8, 2]).cast::<f16>();
        let product: Tile<f32> = dot(a, b);
        let expected = (0..16).map(|i| {
            let (batch, row, column) = (i / 8, i / 2, i % 2);
            (0..8).map(|k| (row * 8 + k) * (batch * 16 + k * 2 + column)).sum::<usize>() as f32
        });
        assert_eq!(product.shape.sides(), [2, 4, 2]);
        assert_eq!(product.elements(), expected.collect::<Vec<_>>());
    }

    /// The sides leave rows and columns beyond the last whole panel.
    #[test]
    fn every_sum_takes_its_terms_in_order() {
        let (m, k, n) = (9, 7, 35);
        let values =
            |shape: [usize; 3]| arange(shape.iter().product()).cast::<f32>().sin().reshape(shape);
        let (a, b) = (values([2, m, k]), values([2, k, n]));
        let expected = (0..2 * m * n).map(|i| {
            let (row, column) = (i / n, i % n);
            let term = |step| {
                a.elements()[row * k + step] * b.elements()[(row / m * k + step) * n + column]
            };
            (0..k).map(term).fold(0.0, |sum, term| sum + term)
        });
        assert_eq!(dot::<f32, f32>(a.clone(), b.clone()).elements(), expected.collect::<Vec<_>>());
    }

    #[test]
    fn bytes_accumulate_in_i32() {
        let product: Tile<i32> = dot(full([1, 4], i8::MIN), full([4, 1], i8::MIN));
        assert_eq!(product.elements(), [65536]);
    }

    #[test]
    fn only_tf32_drops_bits() {
        let steps = ops::div(arange(8).cast::<f32>(), Tile::from(4096.0));
        let (a, one) = (ops::add(steps, Tile::from(1.0)).insert_axis(1), full([1, 1], 1.0));
        assert_eq!(dot::<f32, f32>(a.clone(), one.clone()).elements(), a.elements());
        let rounded = [0, 0, 0, 1, 1, 1, 2, 2].map(|steps| 1.0 + steps as f32 / 1024.0);
        assert_eq!(dot_tf32(a, one).elements(), rounded);
    }
}
