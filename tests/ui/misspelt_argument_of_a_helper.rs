use tile_kernel::prelude::*;

#[tile_fn]
fn apply(v: f32, f: impl Fn(f32) -> f32) -> f32 {
    f(v)
}

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let value = x[0];
    out[0] = apply(vaule, |v| v);
}

fn main() {}
