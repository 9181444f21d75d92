use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let f = if x[0] > 0.0 { |v: f32| v } else { |v: f32| -v };
    out[0] = f(x[1]);
}

fn main() {}
