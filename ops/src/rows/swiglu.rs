//! SwiGLU's activation.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ModelFloat, View, ViewMut};

use crate::check::shapes;

/// `out = gate · sigmoid(gate) · up`. The two may be halves of one matrix.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let (both, mut out) = (device.upload(&[0.0f32, 100.0, 5.0, 2.0])?, device.zeros(2)?);
/// let (gate, up) = both.view([1, 4])?.split_at(1, 2)?;
/// tile_kernel_ops::swiglu(&device, gate, up, out.view_mut([1, 2])?)?;
/// assert_eq!(out.to_vec()?, [0.0, 200.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn swiglu<T: ModelFloat>(
    device: &Device,
    gate: View<'_, T, 2>,
    up: View<'_, T, 2>,
    out: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    shapes("swiglu", gate.shape(), &[("up", up.shape()), ("out", out.shape())])?;
    gated(gate, up, out).run(device)
}

/// The gradients of [`swiglu`]'s `gate` and `up`, from that of its result.
///
/// With `s = sigmoid(gate)`, they are `d_out · up · s · (1 + gate · (1 − s))` and `d_out · gate · s`.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let (device, one) = (Device::auto()?, [1, 1]);
/// let (gate, up) = (device.upload(&[0.0f32])?, device.upload(&[4.0])?);
/// let (gate, up, mut d_gate, mut d_up) = (gate.view(one)?, up.view(one)?, device.zeros(1)?, device.zeros(1)?);
/// tile_kernel_ops::swiglu_backward(&device, gate, up, up, d_gate.view_mut(one)?, d_up.view_mut(one)?)?;
/// assert_eq!((d_gate.to_vec()?, d_up.to_vec()?), (vec![8.0], vec![0.0]));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
#[cfg(feature = "backward")]
pub fn swiglu_backward<T: ModelFloat>(
    device: &Device,
    gate: View<'_, T, 2>,
    up: View<'_, T, 2>,
    d_out: View<'_, T, 2>,
    d_gate: ViewMut<'_, T, 2>,
    d_up: ViewMut<'_, T, 2>,
) -> Result<(), Error> {
    let others = [
        ("up", up.shape()),
        ("d_out", d_out.shape()),
        ("d_gate", d_gate.shape()),
        ("d_up", d_up.shape()),
    ];
    shapes("swiglu_backward", gate.shape(), &others)?;
    gated_gradients(gate, up, d_out, d_gate, d_up).run(device)
}

#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, fast_math, grid = (cols.div_ceil(BLOCK), rows))]
pub(crate) fn gated<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] gate: &Tensor<T, 2>,
    up: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let origin = [program_id(1), program_id(0) * BLOCK];
    let load = |x: &Tensor<T, 2>| x.tile(origin, [1, BLOCK]).load().cast::<f32>();
    let (gate, up) = (load(gate), load(up));
    out.tile(origin, [1, BLOCK]).store((gate * gate.sigmoid() * up).cast::<T>());
}

#[cfg(feature = "backward")]
#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, fast_math, grid = (cols.div_ceil(BLOCK), rows))]
pub(crate) fn gated_gradients<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] gate: &Tensor<T, 2>,
    up: &Tensor<T, 2>,
    d_out: &Tensor<T, 2>,
    d_gate: &mut Tensor<T, 2>,
    d_up: &mut Tensor<T, 2>,
) {
    let origin = [program_id(1), program_id(0) * BLOCK];
    let load = |x: &Tensor<T, 2>| x.tile(origin, [1, BLOCK]).load().cast::<f32>();
    let (gate, up, grad) = (load(gate), load(up), load(d_out));
    let share = gate.sigmoid();
    let silu = gate * share;
    d_gate
        .tile(origin, [1, BLOCK])
        .store((silu.mul_add(1.0 - share, share) * up * grad).cast::<T>());
    d_up.tile(origin, [1, BLOCK]).store((silu * grad).cast::<T>());
}
