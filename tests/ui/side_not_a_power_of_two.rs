use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [100]).load();
    out[0] = v.reduce_sum();
}

fn main() {}
