use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    out.t()[0] = 1.0;
}

fn main() {}
