use tile_kernel::prelude::*;

#[tile_fn]
fn dot(a: Tile<f32>, b: Tile<f32>) -> f32 {
    (a * b).reduce_sum()
}

fn main() {}
