use tile_kernel::prelude::*;

#[tile_kernel(requires = cols % 2)]
fn kernel(#[shape(cols)] out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
