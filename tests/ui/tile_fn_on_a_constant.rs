use tile_kernel::prelude::*;

#[tile_fn]
const SCALE: f32 = 2.0;

fn main() {
    println!("{SCALE}");
}
