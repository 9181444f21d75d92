use tile_kernel::prelude::*;

#[tile_fn]
fn ramp(v: Tile<f32>) -> Tile<f32> {
    v * arange(32).cast::<f32>()
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(ramp(v));
}

fn main() {}
