use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let double = |v| v * 2.0;
    out[0] = x[0];
}

fn main() {}
