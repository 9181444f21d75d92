//! RMS norm and layer norm as differentiable ops.

use candle_core::{Result, Tensor, bail};
use tile_kernel::ModelFloat;
use tile_kernel_ops as ops;

use crate::element::for_float;
use crate::{Element, Output, input, launch};

/// `x / √(mean(x²) + epsilon) · weight` over the last axis, of up to 32,768 elements.
///
/// It takes `f32`, `f16` and `bf16`, and is differentiable once. A matrix may have any strides; a tensor
/// of another rank, or a weight, is copied if it is not contiguous.
///
/// ```
/// use candle_core::{Device, Tensor};
///
/// let device = Device::cuda_if_available(0)?;
/// let (x, weight) = (Tensor::new(&[2f32, -2.0], &device)?, Tensor::new(&[1f32, 3.0], &device)?);
/// assert_eq!(tile_kernel_candle::rms_norm(&x, &weight, 0.0)?.to_vec1::<f32>()?, [1.0, -3.0]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn rms_norm(x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
    on_rows(x, |x| for_float!("rms_norm", x, forward(x, weight, None, Norm::Rms, epsilon)))
}

/// `(x − mean(x)) / √(variance(x) + epsilon) · weight + bias`, and otherwise as [`rms_norm`].
///
/// ```
/// use candle_core::{Device, Tensor};
///
/// let device = Device::cuda_if_available(0)?;
/// let (x, ones) = (Tensor::new(&[7f32, 3.0], &device)?, Tensor::new(&[1f32, 1.0], &device)?);
/// let y = tile_kernel_candle::layer_norm(&x, &ones, Some(&ones), 0.0)?;
/// assert_eq!(y.to_vec1::<f32>()?, [2.0, 0.0]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn layer_norm(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    epsilon: f32,
) -> Result<Tensor> {
    on_rows(x, |x| for_float!("layer_norm", x, forward(x, weight, bias, Norm::Layer, epsilon)))
}

#[derive(Clone, Copy)]
enum Norm {
    Rms,
    Layer,
}

fn on_rows(x: &Tensor, norm: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match x.dims() {
        [] => bail!("a norm needs an axis to normalise, but has a scalar; use `unsqueeze`"),
        [_, _] => norm(x),
        [rows @ .., columns] => {
            norm(&x.reshape((rows.iter().product::<usize>(), *columns))?)?.reshape(x.shape())
        }
    }
}

fn forward<T: Element + ModelFloat>(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    norm: Norm,
    epsilon: f32,
) -> Result<Tensor> {
    let (weight, bias) = (weight.contiguous()?, bias.map(Tensor::contiguous).transpose()?);
    let mut out = Output::<T, 2>::zeros(x.shape(), x.device())?;
    let arguments = (input(x), input(&weight), bias.as_ref().map(input), &mut out);
    launch(arguments, move |device, (x, weight, bias, out)| match norm {
        Norm::Rms => ops::rms_norm(device, x, weight, out, epsilon),
        Norm::Layer => ops::layer_norm(device, x, weight, bias, out, epsilon),
    })?;
    match bias {
        None => out.with_backward([x, &weight], move |[x, weight], _, d_out| {
            backward::<T>(x, weight, d_out, None, norm, epsilon)
        }),
        Some(bias) => out.with_backward([x, &weight, &bias], move |[x, weight, bias], _, d_out| {
            let mut d_bias = Output::zeros(bias.shape(), bias.device())?;
            let [dx, d_weight] = backward::<T>(x, weight, d_out, Some(&mut d_bias), norm, epsilon)?;
            Ok([dx, d_weight, d_bias.into_tensor()])
        }),
    }
}

fn backward<T: Element + ModelFloat>(
    x: &Tensor,
    weight: &Tensor,
    d_out: &Tensor,
    d_bias: Option<&mut Output<T, 1>>,
    norm: Norm,
    epsilon: f32,
) -> Result<[Tensor; 2]> {
    let mut dx = Output::<T, 2>::zeros(x.shape(), x.device())?;
    let mut d_weight = Output::<T, 1>::zeros(weight.shape(), x.device())?;
    let arguments = (input(x), input(weight), input(d_out), &mut dx, &mut d_weight, d_bias);
    launch(arguments, move |device, (x, weight, d_out, dx, d_weight, d_bias)| match norm {
        Norm::Rms => ops::rms_norm_backward(device, x, weight, d_out, dx, d_weight, epsilon),
        Norm::Layer => {
            ops::layer_norm_backward(device, x, weight, d_out, dx, d_weight, d_bias, epsilon)
        }
    })?;
    Ok([dx.into_tensor(), d_weight.into_tensor()])
}
