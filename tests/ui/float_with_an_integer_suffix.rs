use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut [u32]) {
    out[0] = 1.5u32;
}

fn main() {}
