use tile_kernel::prelude::*;

#[tile_fn]
fn double(v: Tile<f32>) -> Tile<f32> {
    v.map(|v| v * 2.0)
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(double(v));
}

fn main() {}
