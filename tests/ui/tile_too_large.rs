use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = zeros::<f32>([BLOCK, 65536]);
    out[0] = x[0] + v.reduce_sum();
}

fn main() {}
