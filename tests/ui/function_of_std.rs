use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut [f32], n: usize) {
    out[std::cmp::min(n, 3)] = 1.0;
}

fn main() {}
