use tile_kernel::prelude::*;

fn half(v: f32) -> f32 {
    v / 2.0
}

#[tile_fn]
fn scaled(v: Tile<f32>) -> Tile<f32> {
    v * half(3.0)
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(scaled(v));
}

fn main() {}
