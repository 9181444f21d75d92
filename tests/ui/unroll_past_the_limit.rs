use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    #[unroll]
    for _ in 0..u64::MAX {}
    out[0] = x[0];
}

fn main() {}
