//! Rotary position embedding.

use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoView, ModelFloat, View, ViewMut};

use crate::check::{require, shapes};

#[tile_const]
pub(super) const MAX_PAIRS: usize = 128;

/// The angles of a rotary position embedding.
#[derive(Clone, Copy, Debug)]
pub struct Rotary<'a> {
    /// The cosines, as `[position, pair]`, for up to 128 pairs. Features past the pairs do not turn.
    pub cos: View<'a, f32, 2>,
    /// The sines.
    pub sin: View<'a, f32, 2>,
    /// Pair `i` is the features `2i` and `2i + 1`, as in GPT-J and GGUF, and not `i` and `i + pairs`.
    pub interleaved: bool,
}

/// Turns each pair `(a, b)` of `x`, of `[token, head, feature]`, to `(a cos − b sin, b cos + a sin)`.
///
/// Token `t` has the angles of `positions[t]`; one past the tables is a fault. Of a fused QKV buffer,
/// pass the query and key heads: `slice_axis(1, ..query_heads + key_heads)`.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{Rotary, rope};
///
/// let device = Device::auto()?;
/// let (cos, sin) = (device.upload(&[1.0, 0.0])?, device.upload(&[0.0, 1.0])?);
/// let rotary = Rotary { cos: cos.view([2, 1])?, sin: sin.view([2, 1])?, interleaved: false };
/// let mut x = device.upload(&[3.0f32, 4.0])?;
/// rope(&device, x.view_mut([1, 1, 2])?, &device.upload(&[1])?, rotary)?;
/// assert_eq!(x.to_vec()?, [-4.0, 3.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn rope<'a, T: ModelFloat>(
    device: &Device,
    x: ViewMut<'_, T, 3>,
    positions: impl IntoView<'a, u32, 1>,
    rotary: Rotary<'_>,
) -> Result<(), Error> {
    run("rope", device, x, positions.into_view(), rotary, 1.0)
}

/// Makes the gradient of [`rope`]'s result that of its input, by turning it the other way. It is
/// called as `rope` is.
#[cfg(feature = "backward")]
pub fn rope_backward<'a, T: ModelFloat>(
    device: &Device,
    gradient: ViewMut<'_, T, 3>,
    positions: impl IntoView<'a, u32, 1>,
    rotary: Rotary<'_>,
) -> Result<(), Error> {
    run("rope_backward", device, gradient, positions.into_view(), rotary, -1.0)
}

impl Rotary<'_> {
    /// Gives the number of pairs.
    pub(super) fn check(&self, function: &str, features: usize) -> Result<usize, Error> {
        let (pairs, most) = (self.cos.dim(1), MAX_PAIRS.min(features / 2));
        shapes(function, self.cos.shape(), &[("sin", self.sin.shape())])?;
        require!(
            function,
            pairs <= most,
            "turns at most {most} pairs of a head of {features}, but its tables have {pairs} \
             columns; give each angle once"
        );
        Ok(pairs)
    }
}

fn run<T: ModelFloat>(
    function: &str,
    device: &Device,
    x: ViewMut<'_, T, 3>,
    positions: View<'_, u32>,
    rotary: Rotary<'_>,
    direction: f32,
) -> Result<(), Error> {
    let pairs = rotary.check(function, x.dim(2))?;
    shapes(function, [x.dim(0)], &[("positions", positions.shape())])?;
    let (mut x, Rotary { cos, sin, interleaved }) = (x.slice_axis(2, ..2 * pairs)?, rotary);
    if interleaved {
        return rotate_neighbours(&mut x, positions, cos, sin, direction).run(device);
    }
    let (front, back) = x.split_at(2, pairs)?;
    rotate_halves(front, back, positions, cos, sin, direction).run(device)
}

#[tile_kernel(
    T = [f32, f16, bf16],
    PAIRS = at_least(pairs, [32, 64, MAX_PAIRS]),
    warps = 2,
    grid = (heads.div_ceil(1024 / PAIRS), tokens),
)]
pub(crate) fn rotate_halves<T: Float, const PAIRS: usize>(
    #[shape(tokens, heads, pairs)] front: &mut Tensor<T, 3>,
    back: &mut Tensor<T, 3>,
    positions: &[u32],
    cos: &Tensor<f32, 2>,
    sin: &Tensor<f32, 2>,
    direction: f32,
) {
    const HEADS: usize = 1024 / PAIRS;
    let (origin, token) = ([program_id(0) * HEADS, 0], program_id(1));
    let front = front.index_axis(0, token).tile(origin, [HEADS, PAIRS]);
    let back = back.index_axis(0, token).tile(origin, [HEADS, PAIRS]);
    let pair = (front.load().cast::<f32>(), back.load().cast::<f32>());
    let (a, b) = turn(pair, (cos, sin), positions[token] as usize, direction);
    front.store(a.cast::<T>());
    back.store(b.cast::<T>());
}

#[tile_kernel(
    T = [f32, f16, bf16],
    PAIRS = at_least(features / 2, [32, 64, MAX_PAIRS]),
    warps = 2,
    grid = (heads.div_ceil(1024 / PAIRS), tokens),
)]
pub(crate) fn rotate_neighbours<T: Float, const PAIRS: usize>(
    #[shape(tokens, heads, features)] x: &mut Tensor<T, 3>,
    positions: &[u32],
    cos: &Tensor<f32, 2>,
    sin: &Tensor<f32, 2>,
    direction: f32,
) {
    const HEADS: usize = 1024 / PAIRS;
    let token = program_id(1);
    let place = x.index_axis(0, token).tile([program_id(0) * HEADS, 0], [HEADS, 2 * PAIRS]);
    let pair = place.load().cast::<f32>().reshape([HEADS, PAIRS, 2]).split();
    let (a, b) = turn(pair, (cos, sin), positions[token] as usize, direction);
    place.store(a.join(b).reshape([HEADS, 2 * PAIRS]).cast::<T>());
}

/// Turns `[head, pair]` tiles by the angles of one position.
#[tile_fn]
pub(super) fn turn(
    (a, b): (Tile<f32>, Tile<f32>),
    (cos, sin): (&Tensor<f32, 2>, &Tensor<f32, 2>),
    position: usize,
    direction: f32,
) -> (Tile<f32>, Tile<f32>) {
    assert!(position < cos.dim(0), "a position is past the rotary tables; make them longer");
    let cos = cos.tile([position, 0], [1, a.dim(1)]).load();
    let sin = sin.tile([position, 0], [1, a.dim(1)]).load() * direction;
    (a.mul_add(cos, -(b * sin)), b.mul_add(cos, a * sin))
}
