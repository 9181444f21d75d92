//! Softmax, of rows that stay in registers and of longer ones.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ModelFloat, View, ViewMut};

use crate::bodies::softmax::{in_registers, in_two_passes};
use crate::check::shapes;

/// The longest row that is read only once.
#[tile_const]
pub(super) const SHORT: usize = 16384;

/// `out = exp(x) / Σ exp(x)`, for each row, of any length. A row of nothing but −∞ gives NaN.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let (x, mut out) = (device.upload(&[1e30, f32::NEG_INFINITY, 1e30])?, device.zeros(3)?);
/// tile_kernel_ops::softmax(&device, x.view([1, 3])?, out.view_mut([1, 3])?)?;
/// assert_eq!(out.to_vec()?, [0.5, 0.0, 0.5]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn softmax<T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    out: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    shapes("softmax", x.shape(), &[("out", out.shape())])?;
    softmax_rows(x, out).run(device)
}

/// A `LEN` past [`SHORT`] stands for any length.
#[tile_kernel(
    T = [f32, f16, bf16],
    LEN = at_least(cols.min(2 * SHORT), [256, 1024, 2048, 4096, 8192, SHORT, 32768]),
    configs = [
        (LEN = [256], ROWS = 8, warps = 4),
        (LEN = [1024], ROWS = 2, warps = 2),
        (LEN = [2048, 4096], ROWS = 1, warps = 4),
        (LEN = [8192], ROWS = 1, warps = 8),
        (LEN = [16384], ROWS = 1, warps = 16),
        (LEN = [32768], ROWS = 1, warps = 32),
    ],
    fast_math,
    grid = (rows.div_ceil(ROWS),),
)]
pub(crate) fn softmax_rows<T: Float, const LEN: usize, const ROWS: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    if LEN <= SHORT {
        in_registers(x, out, [ROWS, LEN]);
    } else {
        in_two_passes(x.index_axis(0, program_id(0)), out.index_axis(0, program_id(0)), LEN);
    }
}
