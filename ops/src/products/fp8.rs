//! Products of fp8 with a scale for each block, as DeepSeek-V3 has them.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ModelFloat, View, ViewMut};

use super::MatmulOptions;
use crate::bodies::tile_order::grouped;
use crate::check::shapes;

#[tile_const]
const BLOCK: usize = 128;

/// `out = x · wᵀ`, for an `x` of `[m, k]` and a `w` of `[n, k]` in fp8. It needs `sm_89` or later.
///
/// `x[i][j]` stands for itself times `x_scales[i][j / 128]`, and `w[i][j]` for itself times
/// `w_scales[i / 128][j / 128]`. [`quantise_fp8`] makes such an `x`.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// # let device = if device.arch() < Some(89) { Device::cpu() } else { device };
/// let (x, w) = (device.upload(&[1.0f32, -2.0])?, device.upload(&[3.0f32, 1.0].map(|w| w.cast()))?);
/// let (mut codes, mut scales) = (device.zeros(2)?, device.zeros(1)?);
/// let (row, one) = ([1, 2], [1, 1]);
/// tile_kernel_ops::quantise_fp8(&device, x.view(row)?, codes.view_mut(row)?, scales.view_mut(one)?)?;
///
/// let (w_scales, mut out) = (device.upload(&[0.5])?, device.zeros::<f32>(1)?);
/// let (x, w) = ((codes.view(row)?, scales.view(one)?), (w.view(row)?, w_scales.view(one)?));
/// tile_kernel_ops::matmul_fp8(&device, x, w, out.view_mut(one)?)?;
/// assert!((out.to_vec()?[0] - 0.5).abs() < 1e-5);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn matmul_fp8<T: ModelFloat>(
    device: &Device,
    (x, x_scales): (View<'_, f8e4m3, 2>, View<'_, f32, 2>),
    (w, w_scales): (View<'_, f8e4m3, 2>, View<'_, f32, 2>),
    out: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    const NAME: &str = "matmul_fp8";
    shapes(NAME, [w.dim(0), x.dim(1)], &[("w", w.shape())])?;
    let [m, n, k] =
        MatmulOptions::<T>::default().check(NAME, [x.shape(), w.t().shape(), out.shape()])?;
    shapes(NAME, [m, k.div_ceil(BLOCK)], &[("x_scales", x_scales.shape())])?;
    shapes(NAME, [n.div_ceil(BLOCK), k.div_ceil(BLOCK)], &[("w_scales", w_scales.shape())])?;
    fp8_product(x, w, x_scales, w_scales, out).run(device)
}

/// Rounds `x` to fp8 in runs of 128 along each row, for [`matmul_fp8`].
///
/// A run's scale is its greatest magnitude over 448, and `codes = x / scale`. A run with an infinity
/// or a NaN comes to stand for NaN.
pub fn quantise_fp8<T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    codes: ViewMut<'_, f8e4m3, 2>,
    scales: ViewMut<'_, f32, 2>,
) -> Result<(), Error> {
    shapes("quantise_fp8", x.shape(), &[("codes", codes.shape())])?;
    shapes("quantise_fp8", [x.dim(0), x.dim(1).div_ceil(BLOCK)], &[("scales", scales.shape())])?;
    round_to_fp8(x, codes, scales).run(device)
}

#[tile_kernel(
    T = [f32, f16, bf16],
    ROWS = at_least(m.min(128), [64, 128]),
    configs = [
        (ROWS = [64], BM = 64, BN = 32, warps = 4, stages = 6),
        (BM = 64, BN = 64, warps = 4, stages = 4),
        (ROWS = [128], BM = 128, BN = 128, warps = 8, stages = 4),
        (T = [f16, bf16], ROWS = [128], BM = 256, BN = 128, warps = 8, stages = 4),
    ],
    fast_math,
    min_arch = 89,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub(crate) fn fp8_product<T: Float, const ROWS: usize, const BM: usize, const BN: usize>(
    #[shape(m, k)] x: &Tensor<f8e4m3, 2>,
    #[shape(n, k)] w: &Tensor<f8e4m3, 2>,
    x_scales: &Tensor<f32, 2>,
    w_scales: &Tensor<f32, 2>,
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = grouped(m, n, BM, BN);
    let mut sums = zeros::<f32>([BM, BN]);
    for block in 0..k.div_ceil(BLOCK) {
        let a = x.tile([row, block * BLOCK], [BM, BLOCK]).load();
        let b = w.tile([col, block * BLOCK], [BN, BLOCK]).load();
        let scales = x_scales.tile([row, block], [BM, 1]).load() * w_scales[[col / BLOCK, block]];
        sums = dot(a, b.t()).mul_add(scales, sums);
    }
    out.tile([row, col], [BM, BN]).store(sums.cast::<T>());
}

#[tile_kernel(T = [f32, f16, bf16], grid = (k.div_ceil(BLOCK), m.div_ceil(16)))]
pub(crate) fn round_to_fp8<T: Float>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    codes: &mut Tensor<f8e4m3, 2>,
    scales: &mut Tensor<f32, 2>,
) {
    let (block, row) = (program_id(0), program_id(1) * 16);
    let values = x.tile([row, block * BLOCK], [16, BLOCK]).load().cast::<f32>();
    let scale = (values.abs().max_axis(1) * (1.0 / 448.0)).max(f32::MIN_POSITIVE).insert_axis(1);
    codes.tile([row, block * BLOCK], [16, BLOCK]).store((values * scale.recip()).cast::<f8e4m3>());
    scales.tile([row, block], [16, 1]).store(scale);
}
