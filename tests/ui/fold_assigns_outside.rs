use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    let mut calls = 0;
    out[0] = v.reduce(|a, b| {
        calls += 1;
        a + b
    });
}

fn main() {}
