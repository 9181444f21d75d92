use tile_kernel::prelude::*;

use tile_kernel::bf16 as f16;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v.cast::<f16>().cast::<f32>());
}

fn main() {}
