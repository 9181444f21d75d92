use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = at_least(x.len(), [16, 32]))]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    let w = x.tile([0], [32]).load();
    out.tile([0], [BLOCK]).store(v + w);
}

fn main() {}
