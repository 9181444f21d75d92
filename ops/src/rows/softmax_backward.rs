//! The gradient of a softmax.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ModelFloat, View, ViewMut};

use super::softmax::SHORT;
use crate::check::shapes;

/// `dx = out ∘ (d_out − Σ d_out ∘ out)`, for each row, where `out` is what [`softmax`](crate::softmax) gave.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let (device, row) = (Device::auto()?, [1, 2]);
/// let (out, d_out) = (device.upload(&[0.5f32, 0.5])?, device.upload(&[4.0, 0.0])?);
/// let mut dx = device.zeros(2)?;
/// tile_kernel_ops::softmax_backward(&device, out.view(row)?, d_out.view(row)?, dx.view_mut(row)?)?;
/// assert_eq!(dx.to_vec()?, [1.0, -1.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn softmax_backward<T: ModelFloat>(
    device: &Device,
    out: View<'_, T, 2>,
    d_out: View<'_, T, 2>,
    dx: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    shapes("softmax_backward", out.shape(), &[("d_out", d_out.shape()), ("dx", dx.shape())])?;
    softmax_gradient(out, d_out, dx).run(device)
}

/// A row's first tile stays in registers, and any others are read twice.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols.min(SHORT), [256, 1024, 4096, SHORT]),
    configs = [(BLOCK = [256], warps = 1), (BLOCK = [1024], warps = 4), (BLOCK = [4096], warps = 8), (BLOCK = [16384], warps = 16)],
    fast_math,
    grid = (rows,),
)]
pub(crate) fn softmax_gradient<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] out: &Tensor<T, 2>,
    d_out: &Tensor<T, 2>,
    dx: &mut Tensor<T, 2>,
) {
    let load = |x: &Tensor<T, 2>, at: usize| {
        x.index_axis(0, program_id(0)).tile([at], [BLOCK]).load().cast::<f32>()
    };
    let (weights, grads) = (load(out, 0), load(d_out, 0));
    let mut total = (weights * grads).reduce_sum();
    let end = if BLOCK == SHORT { cols } else { 0 };
    for at in (BLOCK..end).step_by(BLOCK) {
        total += (load(out, at) * load(d_out, at)).reduce_sum();
    }
    let dx = dx.index_axis(0, program_id(0));
    dx.tile([0], [BLOCK]).store((weights * (grads - total)).cast::<T>());
    for at in (BLOCK..end).step_by(BLOCK) {
        dx.tile([at], [BLOCK]).store((load(out, at) * (load(d_out, at) - total)).cast::<T>());
    }
}
