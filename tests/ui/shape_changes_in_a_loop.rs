use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let mut acc = zeros::<f32>([1]);
    for start in (0..x.len()).step_by(BLOCK) {
        acc += x.tile([start], [BLOCK]).load();
    }
    out[0] = acc.reduce_sum();
}

fn main() {}
