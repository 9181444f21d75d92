use tile_kernel::prelude::*;

const SIZE: usize = 128;

#[tile_kernel(N = SIZE)]
fn kernel<const N: usize>(out: &mut [f32]) {
    out[N] = 1.0;
}

fn main() {}
