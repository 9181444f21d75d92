use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let v = tile_kernel_tests::library::halves(x.tile([0], [1]).load()).0;
    out[0] = v.reduce_sum();
}

fn main() {}
