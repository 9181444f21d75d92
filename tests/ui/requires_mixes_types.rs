use tile_kernel::prelude::*;

#[tile_kernel(requires = n * scale > 1.0)]
fn kernel(#[shape(n)] out: &mut [f32], scale: f32) {
    out[0] = scale;
}

fn main() {}
