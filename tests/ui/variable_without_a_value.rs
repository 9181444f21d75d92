use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let scale;
    out[0] = x[0] * scale;
    scale = 2.0;
}

fn main() {}
