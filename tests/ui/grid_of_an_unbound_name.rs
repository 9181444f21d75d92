use tile_kernel::prelude::*;

#[tile_kernel(grid = (rows,))]
fn kernel(out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
