//! Dropout, whose mask is a function of a seed in memory.

use tile_kernel::prelude::*;
use tile_kernel::random::uniform4;
use tile_kernel::{Error, IntoView, IntoViewMut, ModelFloat, View, ViewMut};

use super::next_seed;
use crate::check::{require, shapes};

/// Zeroes each element with the given probability, and divides the rest by `1 − probability`.
///
/// `seed` is one number in memory. Each call, and each replay of a graph, first steps it and then
/// draws from it, so it is left as [`dropout_backward`] needs it. Give each layer a seed of its own.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{dropout, dropout_backward};
///
/// let device = Device::auto()?;
/// let (ones, mut seed) = (device.upload(&[1.0f32; 64])?, device.upload(&[7])?);
/// let (mut out, mut dx) = (device.zeros(64)?, device.zeros(64)?);
/// dropout(&device, &ones, &mut out, 0.5, &mut seed)?;
/// dropout_backward(&device, &ones, &mut dx, 0.5, &seed)?;
/// assert_eq!(out.to_vec()?, dx.to_vec()?);
/// assert!(out.to_vec()?.iter().all(|x| [0.0, 2.0].contains(x)));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn dropout<'a, T: ModelFloat>(
    device: &Device,
    x: impl IntoView<'a, T, 1>,
    out: impl IntoViewMut<'a, T, 1>,
    probability: f32,
    seed: impl IntoViewMut<'a, u64, 1>,
) -> Result<(), Error> {
    let (x, out, mut seed) = (x.into_view(), out.into_view_mut(), seed.into_view_mut());
    check("dropout", x, &out, probability, seed.as_view())?;
    step_seed(&mut seed).run(device)?;
    drop_elements(x, out, probability, seed).run(device)
}

/// The gradient of [`dropout`]'s `x`: the same mask and factor, from the seed that it left.
pub fn dropout_backward<'a, T: ModelFloat>(
    device: &Device,
    d_out: impl IntoView<'a, T, 1>,
    dx: impl IntoViewMut<'a, T, 1>,
    probability: f32,
    seed: impl IntoView<'a, u64, 1>,
) -> Result<(), Error> {
    let (d_out, dx, seed) = (d_out.into_view(), dx.into_view_mut(), seed.into_view());
    check("dropout_backward", d_out, &dx, probability, seed)?;
    drop_elements(d_out, dx, probability, seed).run(device)
}

fn check<T: ModelFloat>(
    function: &str,
    x: View<'_, T>,
    out: &ViewMut<'_, T>,
    probability: f32,
    seed: View<'_, u64>,
) -> Result<(), Error> {
    shapes(function, x.shape(), &[("the result", out.shape())])?;
    shapes(function, [1], &[("seed", seed.shape())])?;
    require!(
        function,
        (0.0..=1.0).contains(&probability),
        "needs a probability from 0 to 1, not {probability}"
    );
    Ok(())
}

#[tile_kernel(grid = (1,))]
pub(crate) fn step_seed(seed: &mut [u64]) {
    seed[0] = next_seed(seed[0]);
}

#[tile_kernel(T = [f32, f16, bf16], BLOCK = 2048, grid = (len.div_ceil(BLOCK),))]
pub(crate) fn drop_elements<T: Float, const BLOCK: usize>(
    #[shape(len)] x: &Tensor<T, 1>,
    out: &mut Tensor<T, 1>,
    probability: f32,
    seed: &[u64],
) {
    let start = program_id(0) * BLOCK;
    let (a, b, c, d) = uniform4(seed[0], start / 4 + arange(BLOCK / 4));
    let is_kept = a.join(b).join(c.join(d)).reshape([BLOCK]) >= probability;
    let scaled = x.tile([start], [BLOCK]).load().cast::<f32>() * (1.0 - probability).recip();
    out.tile([start], [BLOCK]).store(is_kept.select(scaled, 0.0).cast::<T>());
}
