use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let sums = vec![0.0; BLOCK];
    out[0] = sums[0] + x[0];
}

fn main() {}
