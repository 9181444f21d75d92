use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let scale;
    if x[0] > 0.0 {
        scale = 2.0;
    }
    out[0] = x[0] * scale;
}

fn main() {}
