use tile_kernel::prelude::*;

#[tile_fn]
fn apply(v: f32, f: impl Fn(f32) -> f32) -> f32 {
    f(v)
}

fn double(v: f32) -> f32 {
    v * 2.0
}

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[0] = apply(x[0], double);
}

fn main() {}
