use tile_kernel::prelude::*;

#[tile_fn]
fn double(v: Tile<f32>) -> Tile<f32> {
    v * 2.0
}

specialize!(double_f16 = double(T = [f16]));

fn main() {}
