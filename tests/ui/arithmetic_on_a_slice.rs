use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    out.tile([0], [BLOCK]).store(x * 2.0);
}

fn main() {}
