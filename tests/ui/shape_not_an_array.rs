use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = zeros::<f32>(BLOCK);
    out.tile([0], [BLOCK]).store(v + x[0]);
}

fn main() {}
