use tile_kernel::prelude::*;

#[tile_const]
const SIZE: f32 = 128.0;

#[tile_kernel(N = SIZE)]
fn kernel<const N: usize>(out: &mut [f32]) {
    out[N] = 1.0;
}

fn main() {}
