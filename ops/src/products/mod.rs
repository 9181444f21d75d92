//! Matrix products, and the choice of their kernels.

pub(crate) mod epilogue;
mod fp8;
mod input;
mod plain;
mod vector;

pub use epilogue::MatmulOptions;
use fp8::{fp8_product, round_to_fp8};
pub use fp8::{matmul_fp8, quantise_fp8};
pub use input::Input;
use plain::{gated_product, join_products, product, product_f32};
use tile_kernel::{Device, Error, ModelFloat, Variant, View, ViewMut};
use vector::{gated_vector_product, vector_product};

use crate::Activation;
use crate::check::shapes;

pub(crate) const KERNELS: &[&[Variant]] = &[
    product::VARIANTS,
    product_f32::VARIANTS,
    join_products::VARIANTS,
    gated_product::VARIANTS,
    vector_product::VARIANTS,
    gated_vector_product::VARIANTS,
    fp8_product::VARIANTS,
    round_to_fp8::VARIANTS,
];

/// `out = activation(a · b + bias)`, for an `a` of `[m, k]` and a `b` of `[k, n]`.
///
/// Any of the three may be transposed; a linear layer's weights of `[n, k]` are `w.t()`. One row and a
/// few rows have kernels of their own, and a long product with a small result is split along `k`.
/// `f32` is multiplied with all its bits, and so without tensor cores.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{MatmulOptions, matmul};
///
/// let device = Device::auto()?;
/// let (a, bias) = (device.upload(&[1.0f32, 2.0, 3.0, 4.0])?, device.upload(&[0.5, -0.5])?);
/// let (a, mut out) = (a.view([2, 2])?, device.zeros(4)?);
/// let options = MatmulOptions { bias: Some(bias.as_view()), ..Default::default() };
/// matmul(&device, a, a.t(), out.view_mut([2, 2])?, options)?;
/// assert_eq!(out.to_vec()?, [5.5, 10.5, 11.5, 24.5]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn matmul<'a, T: ModelFloat>(
    device: &Device,
    a: impl Into<Input<'a, T>>,
    b: View<'_, T, 2>,
    out: ViewMut<'_, T, 2>,
    options: MatmulOptions<'_, T>,
) -> Result<(), Error> {
    let (input, mut held) = (a.into(), None);
    let Input { x, norm, epsilon } = input;
    let sizes = options.check("matmul", [x.shape(), b.shape(), out.shape()])?;
    let MatmulOptions { bias, activation, accumulate } = options;
    if is_vector_product(x, b) {
        return vector_product(x, norm, epsilon, b.t(), out, bias, activation, accumulate)
            .run(device);
    }
    let a = input.written(device, &mut held)?;
    match splits(device, sizes) {
        1 => product(a, b.t(), out, bias, activation, accumulate).run(device),
        splits => in_parts(device, a, b, out, options, splits),
    }
}

/// [`matmul`] with a result of `f32`, as the gradient of weights is kept: `dw += xᵀ · dy`.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{MatmulOptions, matmul_into_f32};
///
/// let device = Device::auto()?;
/// let (x, mut dw) = (device.upload(&[bf16::ONE; 3])?, device.upload(&[1000.25])?);
/// let (x, options) = (x.view([3, 1])?, MatmulOptions { accumulate: true, ..Default::default() });
/// matmul_into_f32(&device, x.t(), x, dw.view_mut([1, 1])?, options)?;
/// assert_eq!(dw.to_vec()?, [1003.25]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn matmul_into_f32<T: ModelFloat>(
    device: &Device,
    a: View<'_, T, 2>,
    b: View<'_, T, 2>,
    out: ViewMut<'_, f32, 2>,
    options: MatmulOptions<'_, f32>,
) -> Result<(), Error> {
    let sizes = options.check("matmul_into_f32", [a.shape(), b.shape(), out.shape()])?;
    let MatmulOptions { bias, activation, accumulate } = options;
    match splits(device, sizes) {
        1 => product_f32(a, b.t(), out.insert_axis(0)?, bias, activation, accumulate).run(device),
        splits => in_parts(device, a, b, out, options, splits),
    }
}

/// `out = silu(a · gate) ∘ (a · up)`, the first half of a SwiGLU layer, in one launch.
///
/// The shapes are as for [`matmul`].
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let (x, w) = (device.upload(&[1.0f32, 1.0])?, device.upload(&[20.0, 20.0, 1.0, 2.0])?);
/// let ((gate, up), mut out) = (w.view([2, 2])?.split_at(0, 1)?, device.zeros(1)?);
/// tile_kernel_ops::matmul_swiglu(&device, x.view([1, 2])?, gate.t(), up.t(), out.view_mut([1, 1])?)?;
/// assert!((out.to_vec()?[0] - 120.0).abs() < 1e-3);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn matmul_swiglu<'a, T: ModelFloat>(
    device: &Device,
    a: impl Into<Input<'a, T>>,
    gate: View<'_, T, 2>,
    up: View<'_, T, 2>,
    out: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    let (input, mut held) = (a.into(), None);
    let Input { x, norm, epsilon } = input;
    MatmulOptions::<T>::default().check("matmul_swiglu", [x.shape(), gate.shape(), out.shape()])?;
    shapes("matmul_swiglu", gate.shape(), &[("up", up.shape())])?;
    if is_vector_product(x, gate) && is_vector_product(x, up) {
        gated_vector_product(x, norm, epsilon, gate.t(), up.t(), out).run(device)
    } else {
        gated_product(input.written(device, &mut held)?, gate.t(), up.t(), out).run(device)
    }
}

/// Whether each result is one row times a run of memory.
fn is_vector_product<T: ModelFloat>(a: View<'_, T, 2>, b: View<'_, T, 2>) -> bool {
    a.dim(0) == 1 && b.strides()[0] == 1
}

/// Into how many parts to cut the inner axis, where the result alone leaves most of the GPU idle.
fn splits(device: &Device, [m, n, k]: [usize; 3]) -> usize {
    let tiles = m.div_ceil(64).saturating_mul(n.div_ceil(64)).max(1);
    // A GPU needs a fourfold gain to repay the second launch.
    let splits = (device.multiprocessors().max(4) / tiles).min(k / 512);
    if splits >= 4 { splits } else { 1 }
}

fn in_parts<T: ModelFloat, O: ModelFloat>(
    device: &Device,
    a: View<'_, T, 2>,
    b: View<'_, T, 2>,
    out: ViewMut<'_, O, 2>,
    MatmulOptions { bias, activation, accumulate }: MatmulOptions<'_, O>,
    splits: usize,
) -> Result<(), Error> {
    let [m, n] = out.shape();
    let mut parts = device.scratch(splits * m * n)?;
    let mut parts = parts.view_mut([splits, m, n])?;
    product_f32(a, b.t(), &mut parts, None, Activation::Identity, false).run(device)?;
    join_products(parts, out, bias, activation, accumulate).run(device)
}
