use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = zeros([BLOCK]);
    out[v.len()] = x[0];
}

fn main() {}
