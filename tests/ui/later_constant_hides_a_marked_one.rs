use tile_kernel::prelude::*;

#[tile_const]
const AT: usize = 0;

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    out[AT] = 1.0;
    const AT: usize = 1;
}

fn main() {}
