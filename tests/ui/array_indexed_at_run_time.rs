use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let weights = [0.25, 0.5, 0.25];
    for i in 0..3 {
        out[0] += weights[i] * x[i];
    }
}

fn main() {}
