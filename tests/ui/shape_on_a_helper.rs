use tile_kernel::prelude::*;

#[tile_fn]
fn first(#[shape(n)] x: &[f32]) -> f32 {
    x[0]
}

fn main() {}
