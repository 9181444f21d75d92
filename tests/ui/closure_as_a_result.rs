use tile_kernel::prelude::*;

#[tile_fn]
fn times(k: f32) -> impl Fn(f32) -> f32 {
    move |v| v * k
}

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[0] = x[0];
}

fn main() {}
