use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = at_least(x.len(), [16, 32]))]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    const { assert!(BLOCK >= 32, "a block must fill a warp") };
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v);
}

fn main() {}
