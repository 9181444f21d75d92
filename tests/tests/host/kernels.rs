//! The few kernels that these tests share.

use tile_kernel::Error;
use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 256)]
pub fn add<const BLOCK: usize>(x: &[f32], y: &[f32], out: &mut [f32]) {
    let start = program_id(0) * BLOCK;
    out.tile([start], [BLOCK])
        .store(x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load());
}

/// `[1, 2, 3] + [1, 2, 3]`.
pub fn add_three(device: &Device) -> Result<Vec<f32>, Error> {
    let (x, mut out) = (device.upload(&[1.0, 2.0, 3.0])?, device.zeros(3)?);
    add(&x, &x, &mut out).launch(device, (1,))?;
    out.to_vec()
}

#[tile_kernel(BLOCK = tune([64, 256, 128]))]
pub fn double<const BLOCK: usize>(x: &mut [f32]) {
    let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
    place.store(place.load() * 2.0);
}

pub fn double_grid(meta: &double) -> (usize,) {
    (meta.x.len().div_ceil(meta.BLOCK),)
}

/// The line of the store in [`poke`].
pub const POKE_LINE: u32 = line!() + 4;

#[tile_kernel]
pub fn poke(x: &mut [f32], index: usize) {
    x[index] = 1.0;
}

#[tile_kernel]
pub fn adjust(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>, bias: Option<&[f32]>, negate: bool) {
    let mut row = x.index_axis(0, program_id(0)).tile([0], [512]).load();
    if let Some(bias) = bias {
        row += bias.tile([0], [512]).load();
    }
    if negate {
        row = -row;
    }
    out.index_axis(0, program_id(0)).tile([0], [512]).store(row);
}
