use tile_kernel::prelude::*;

#[tile_kernel(requires = colls % 2 == 0)]
fn kernel(#[shape(cols)] out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
