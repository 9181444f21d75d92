//! RMS norm and layer norm.

use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoView, ModelFloat, View, ViewMut};

use super::normalise::{MAX_COLS, check, normalise};

/// `out = x / √(mean(x²) + epsilon) · weight`, for each row of up to 32,768 elements.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let (x, weight) = (device.upload(&[2.0f32, -2.0])?, device.upload(&[1.0, 3.0])?);
/// let mut out = device.zeros(2)?;
/// tile_kernel_ops::rms_norm(&device, x.view([1, 2])?, &weight, out.view_mut([1, 2])?, 0.0)?;
/// assert_eq!(out.to_vec()?, [1.0, -3.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn rms_norm<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    out: ViewMut<'_, T, 2>,
    epsilon: f32,
) -> Result<(), Error> {
    run("rms_norm", device, x, None, (weight.into_view(), None), out, epsilon, false)
}

/// `residual += x`, and then [`rms_norm`] of that, in one launch.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let (device, row) = (Device::auto()?, [1, 2]);
/// let (ones, mut residual) = (device.upload(&[1.0f32, 1.0])?, device.upload(&[1.0, -3.0])?);
/// let mut out = device.zeros(2)?;
/// let (sum, normed) = (residual.view_mut(row)?, out.view_mut(row)?);
/// tile_kernel_ops::add_rms_norm(&device, ones.view(row)?, sum, &ones, normed, 0.0)?;
/// assert_eq!((residual.to_vec()?, out.to_vec()?), (vec![2.0, -2.0], vec![1.0, -1.0]));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn add_rms_norm<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    residual: ViewMut<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    out: ViewMut<'_, T, 2>,
    epsilon: f32,
) -> Result<(), Error> {
    run("add_rms_norm", device, x, Some(residual), (weight.into_view(), None), out, epsilon, false)
}

/// `out = (x − mean(x)) / √(variance(x) + epsilon) · weight + bias`, for each row of up to 32,768 elements.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let (device, row) = (Device::auto()?, [1, 2]);
/// let (x, ones) = (device.upload(&[7.0f32, 3.0])?, device.upload(&[1.0, 1.0])?);
/// let (bias, mut out) = (Some(ones.as_view()), device.zeros(2)?);
/// tile_kernel_ops::layer_norm(&device, x.view(row)?, &ones, bias, out.view_mut(row)?, 0.0)?;
/// assert_eq!(out.to_vec()?, [2.0, 0.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn layer_norm<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    bias: Option<View<'_, T>>,
    out: ViewMut<'_, T, 2>,
    epsilon: f32,
) -> Result<(), Error> {
    run("layer_norm", device, x, None, (weight.into_view(), bias), out, epsilon, true)
}

/// `residual += x`, and then [`layer_norm`] of that, in one launch. It is called as [`add_rms_norm`] is.
pub fn add_layer_norm<'a, T: ModelFloat>(
    device: &Device,
    x: View<'_, T, 2>,
    residual: ViewMut<'_, T, 2>,
    weight: impl IntoView<'a, T, 1>,
    bias: Option<View<'_, T>>,
    out: ViewMut<'_, T, 2>,
    epsilon: f32,
) -> Result<(), Error> {
    run("add_layer_norm", device, x, Some(residual), (weight.into_view(), bias), out, epsilon, true)
}

fn run<T: ModelFloat>(
    function: &str,
    device: &Device,
    x: View<'_, T, 2>,
    residual: Option<ViewMut<'_, T, 2>>,
    (weight, bias): (View<'_, T>, Option<View<'_, T>>),
    out: ViewMut<'_, T, 2>,
    epsilon: f32,
    is_centred: bool,
) -> Result<(), Error> {
    let matrices =
        [("out", out.shape()), ("residual", residual.as_ref().map_or(x.shape(), ViewMut::shape))];
    let vectors = [("weight", weight.shape()), ("bias", bias.unwrap_or(weight).shape())];
    check(function, x.shape(), &matrices, &vectors, epsilon)?;
    norm(x, residual, weight, bias, out, epsilon, is_centred).run(device)
}

#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols, [256, 1024, 2048, 4096, 8192, 16384, MAX_COLS]),
    configs = [
        (BLOCK = [256], warps = 1),
        (BLOCK = [1024, 2048], warps = 4),
        (BLOCK = [4096, 8192], warps = 8),
        (BLOCK = [16384], warps = 16),
        (BLOCK = [32768], warps = 32),
    ],
    fast_math,
    grid = (rows,),
)]
pub(crate) fn norm<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    residual: Option<&mut Tensor<T, 2>>,
    weight: &[T],
    bias: Option<&[T]>,
    out: &mut Tensor<T, 2>,
    epsilon: f32,
    is_centred: bool,
) {
    let row = program_id(0);
    let mut inputs = x.index_axis(0, row).tile([0], [BLOCK]).load();
    if let Some(residual) = residual {
        let place = residual.index_axis(0, row).tile([0], [BLOCK]);
        inputs += place.load();
        place.store(inputs);
    }
    let normalised = normalise(inputs, cols, epsilon, is_centred);
    let weight = weight.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    let mut result = normalised.values * normalised.scale * weight;
    if let Some(bias) = bias {
        result += bias.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    }
    out.index_axis(0, row).tile([0], [BLOCK]).store(result.cast::<T>());
}
