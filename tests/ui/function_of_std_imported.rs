use tile_kernel::prelude::*;

use std::cmp;

#[tile_kernel]
fn kernel(out: &mut [f32], n: usize) {
    out[cmp::max(n, 3)] = 1.0;
}

fn main() {}
