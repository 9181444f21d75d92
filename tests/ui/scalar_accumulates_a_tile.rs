use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let mut total = 0.0;
    total += x.tile([0], [BLOCK]).load();
    out[0] = total;
}

fn main() {}
