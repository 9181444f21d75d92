use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    let w = if x.len() > 8 { v } else { zeros([8]) };
    out[0] = w.reduce_sum();
}

fn main() {}
