use tile_kernel::prelude::*;

#[tile_kernel(grid = (n))]
fn kernel(#[shape(n)] out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
