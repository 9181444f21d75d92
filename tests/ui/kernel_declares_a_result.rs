use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32]) -> f32 {
    let v = x.tile([0], [BLOCK]).load();
    v.reduce_sum()
}

fn main() {}
