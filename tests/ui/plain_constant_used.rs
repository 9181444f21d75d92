use tile_kernel::prelude::*;

const SCALE: f32 = 2.0;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v * SCALE);
}

fn main() {}
