//! The gradients of the norms. They find each row's statistics again, so the forward pass keeps none.

use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoView, IntoViewMut, ModelFloat, View, ViewMut};

use super::normalise::{MAX_COLS, check, normalise};

/// The gradients of [`rms_norm`](crate::rms_norm)'s `x` and `weight`, from that of its result.
///
/// With `r = 1 / √(mean(x²) + epsilon)`, `y = x · r` and `g = d_out · weight`, they are
/// `(g − y · mean(g · y)) · r` and the sum over the rows of `d_out · y`. The bits repeat on one card.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let (device, row) = (Device::auto()?, [1, 2]);
/// let (x, ones) = (device.upload(&[2.0f32, -2.0])?, device.upload(&[1.0, 1.0])?);
/// let (mut dx, mut d_weight) = (device.zeros(2)?, device.zeros(2)?);
/// let (x, d_out) = (x.view(row)?, ones.view(row)?);
/// tile_kernel_ops::rms_norm_backward(&device, x, &ones, d_out, dx.view_mut(row)?, &mut d_weight, 0.0)?;
/// assert_eq!((dx.to_vec()?, d_weight.to_vec()?), (vec![0.5, 0.5], vec![1.0, -1.0]));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn rms_norm_backward<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    d_out: View<'_, T, 2>,
    dx: ViewMut<'_, T, 2>,
    d_weight: impl IntoViewMut<'a, T, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    let vectors = (weight.into_view(), d_weight.into_view_mut(), None);
    run("rms_norm_backward", device, [x, d_out], dx, vectors, epsilon, false)
}

/// The gradients of [`layer_norm`](crate::layer_norm)'s `x`, `weight` and `bias`.
///
/// They are as in [`rms_norm_backward`], with `x` and `g` each less its mean. That of the bias is the
/// sum of the rows of `d_out`.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::layer_norm_backward;
///
/// let (device, row) = (Device::auto()?, [1, 2]);
/// let (x, ones) = (device.upload(&[7.0f32, 3.0])?, device.upload(&[1.0, 1.0])?);
/// let (mut dx, mut d_weight, mut d_bias) = (device.zeros(2)?, device.zeros(2)?, device.zeros(2)?);
/// let (x, d_out, bias) = (x.view(row)?, ones.view(row)?, Some(d_bias.as_view_mut()));
/// layer_norm_backward(&device, x, &ones, d_out, dx.view_mut(row)?, &mut d_weight, bias, 0.0)?;
/// assert_eq!((d_weight.to_vec()?, d_bias.to_vec()?), (vec![1.0, -1.0], vec![1.0, 1.0]));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn layer_norm_backward<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    d_out: View<'_, T, 2>,
    dx: ViewMut<'_, T, 2>,
    d_weight: impl IntoViewMut<'a, T, 1>,
    d_bias: Option<ViewMut<'a, T>>,
    epsilon: f32,
) -> Result<(), Error> {
    let vectors = (weight.into_view(), d_weight.into_view_mut(), d_bias);
    run("layer_norm_backward", device, [x, d_out], dx, vectors, epsilon, true)
}

fn run<T: ModelFloat>(
    function: &str,
    device: &Device,
    [x, d_out]: [View<'_, T, 2>; 2],
    dx: ViewMut<'_, T, 2>,
    (weight, d_weight, d_bias): (View<'_, T>, ViewMut<'_, T>, Option<ViewMut<'_, T>>),
    epsilon: f32,
    is_centred: bool,
) -> Result<(), Error> {
    let [rows, cols] = x.shape();
    let vectors = [
        ("weight", weight.shape()),
        ("d_weight", d_weight.shape()),
        ("d_bias", d_bias.as_ref().map_or([cols], ViewMut::shape)),
    ];
    check(
        function,
        [rows, cols],
        &[("d_out", d_out.shape()), ("dx", dx.shape())],
        &vectors,
        epsilon,
    )?;
    // As many programs as a multiprocessor has registers for, so that they all run at once.
    let resident = (8192 / cols.next_power_of_two()).clamp(1, 16);
    let (programs, vectors) =
        (rows.min(resident * device.multiprocessors()), 1 + usize::from(d_bias.is_some()));
    let mut parts = device.scratch(vectors * programs * cols)?;
    let mut parts = parts.view_mut([vectors, programs, cols])?;
    norm_backward(x, d_out, weight, dx, &mut parts, epsilon, is_centred, d_bias.is_some())
        .run(device)?;
    sum_gradients(parts, d_weight, d_bias).run(device)
}

/// Each program takes every `programs`th row, and leaves its share of the vectors' gradients in `parts`.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols, [256, 1024, 2048, 4096, 8192, 16384, MAX_COLS]),
    configs = [
        (BLOCK = [256], warps = 1, stages = 2),
        (BLOCK = [1024], warps = 2, stages = 3),
        (BLOCK = [2048], warps = 4, stages = 3),
        (BLOCK = [4096], warps = 8, stages = 2),
        (T = [f16, bf16], BLOCK = [4096], warps = 8, stages = 3),
        (T = [f16, bf16], BLOCK = [4096], warps = 4, stages = 3),
        (T = [f16, bf16], BLOCK = [8192], warps = 16, stages = 2),
        (T = [f16, bf16], BLOCK = [8192], warps = 16, stages = 3),
        (T = [f16, bf16], BLOCK = [8192], warps = 8, stages = 3),
        (T = f32, BLOCK = [8192], warps = 16, stages = 1),
        (BLOCK = [16384, 32768], warps = 16, stages = 1),
    ],
    fast_math,
    grid = (programs,),
)]
pub(crate) fn norm_backward<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    d_out: &Tensor<T, 2>,
    weight: &[T],
    dx: &mut Tensor<T, 2>,
    #[shape(_, programs, cols)] parts: &mut Tensor<f32, 3>,
    epsilon: f32,
    is_centred: bool,
    has_bias: bool,
) {
    let (weight, share) = (weight.tile([0], [BLOCK]).load(), (cols as f32).recip());
    let (mut d_weight, mut d_bias) = (zeros::<f32>([BLOCK]), zeros::<f32>([BLOCK]));
    for row in (program_id(0)..rows).step_by(num_programs(0)) {
        let inputs = x.index_axis(0, row).tile([0], [BLOCK]).load();
        let grad = d_out.index_axis(0, row).tile([0], [BLOCK]).load().cast::<f32>();
        let normalised = normalise(inputs, cols, epsilon, is_centred);
        let (normed, weighted) =
            (normalised.values * normalised.scale, grad * weight.cast::<f32>());
        d_weight = grad.mul_add(normed, d_weight);
        d_bias += grad;
        let mut result = normed.mul_add(-((weighted * normed).reduce_sum() * share), weighted);
        if is_centred {
            result -= weighted.reduce_sum() * share;
        }
        let result = result * normalised.scale * normalised.unit;
        dx.index_axis(0, row).tile([0], [BLOCK]).store(result.cast::<T>());
    }
    let parts = parts.index_axis(1, program_id(0));
    parts.index_axis(0, 0).tile([0], [BLOCK]).store(d_weight);
    if has_bias {
        parts.index_axis(0, 1).tile([0], [BLOCK]).store(d_bias);
    }
}

#[tile_kernel(T = [f32, f16, bf16], warps = 8, grid = (cols.div_ceil(32), vectors))]
pub(crate) fn sum_gradients<T: Float>(
    #[shape(vectors, programs, cols)] parts: &Tensor<f32, 3>,
    d_weight: &mut [T],
    d_bias: Option<&mut [T]>,
) {
    let (col, vector) = (program_id(0) * 32, program_id(1));
    let mut sums = zeros::<f32>([256, 32]);
    for part in (0..programs).step_by(256) {
        sums += parts.index_axis(0, vector).tile([part, col], [256, 32]).load();
    }
    let total = sums.sum_axis(0).cast::<T>();
    if vector == 0 {
        d_weight.tile([col], [32]).store(total);
    } else if let Some(d_bias) = d_bias {
        d_bias.tile([col], [32]).store(total);
    }
}
