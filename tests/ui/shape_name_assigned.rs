use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(#[shape(n)] out: &mut [f32]) {
    n -= 1;
    out[n] = 1.0;
}

fn main() {}
