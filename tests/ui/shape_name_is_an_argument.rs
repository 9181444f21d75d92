use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(#[shape(m, k)] q: &Tensor<f32, 2>, k: &[f32], out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
