use tile_kernel::prelude::*;

type Real = f32;

#[tile_kernel]
fn kernel(out: &mut [Real]) {
    out[0] = 1.0;
}

fn main() {}
