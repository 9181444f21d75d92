use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = epilogue(a · b)`. For weights stored as `[n, k]`, pass `w.t()`.
///
/// `sides` are a tile's rows, columns and inner length. The grid is one program for each tile of
/// `out`. `epilogue` gets a tile of sums, and its first row and column.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::bodies::multiply;
///
/// #[tile_kernel]
/// fn linear_relu(x: &Tensor<f16, 2>, w: &Tensor<f16, 2>, bias: &[f32], out: &mut Tensor<f32, 2>) {
///     multiply(x, w.t(), out, [128, 128, 64], |sums, _, col| {
///         (sums + bias.tile([col], [128]).load()).maximum(0.0)
///     });
/// }
///
/// let device = Device::auto()?;
/// let (ones, bias) = (device.upload(&[f16::ONE; 6])?, device.upload(&[1.0, -5.0])?);
/// let (ones, mut out) = (ones.view([2, 3])?, device.zeros(4)?);
/// linear_relu(ones, ones, &bias, out.view_mut([2, 2])?).launch(&device, (1,))?;
/// assert_eq!(out.to_vec()?, [4.0, 0.0, 4.0, 0.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
#[tile_fn]
pub fn multiply<T: Float, O: Element>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    out: &mut Tensor<O, 2>,
    sides: [usize; 3],
    epilogue: impl Fn(Tile<f32>, usize, usize) -> Tile<O>,
) {
    assert!(
        (a.dim(0) == out.dim(0)) & (a.dim(1) == b.dim(0)) & (b.dim(1) == out.dim(1)),
        "a product's shapes disagree; give `[m, k]`, `[k, n]` and `[m, n]`"
    );
    let (row, col) = grouped(out.dim(0), out.dim(1), sides[0], sides[1]);
    let sums = sum_of_products(a, b, [row, col], sides, [0, a.dim(1)], |a, b| dot(a, b));
    out.tile([row, col], [sides[0], sides[1]]).store(epilogue(sums, row, col));
}

/// The tile of `a · b` at `origin`, for any order of tiles and any `product` of two.
///
/// It sums the tiles that start at `inner[0]` on the inner axis, and then at each `sides[2]` further
/// that is below `inner[1]`. Whatever lies outside `a` or `b` counts as zero.
#[tile_fn]
pub fn sum_of_products<T: Element>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    origin: [usize; 2],
    sides: [usize; 3],
    inner: [usize; 2],
    product: impl Fn(Tile<T>, Tile<T>) -> Tile<f32>,
) -> Tile<f32> {
    let ([row, col], [height, width, depth]) = (origin, sides);
    let mut acc = zeros::<f32>([height, width]);
    for at in (inner[0]..inner[1]).step_by(depth) {
        acc += product(
            a.tile([row, at], [height, depth]).load(),
            b.tile([at, col], [depth, width]).load(),
        );
    }
    acc
}
