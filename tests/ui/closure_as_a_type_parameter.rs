use tile_kernel::prelude::*;

#[tile_fn]
fn apply<F: Fn(f32) -> f32>(v: f32, f: F) -> f32 {
    f(v)
}

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[0] = apply(x[0], |v| v);
}

fn main() {}
