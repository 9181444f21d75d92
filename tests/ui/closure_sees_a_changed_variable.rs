use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let mut scale = 2.0;
    let scaled = |v: f32| v * scale;
    scale = 3.0;
    out[0] = scaled(x[0]) + scale;
}

fn main() {}
