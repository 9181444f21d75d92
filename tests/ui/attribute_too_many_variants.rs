use tile_kernel::prelude::*;

#[tile_kernel(A = tune(pow2(1..=1024)), B = tune(pow2(1..=1024)), C = tune(pow2(1..=1024)))]
fn kernel<const A: usize, const B: usize, const C: usize>(out: &mut Tensor<f32, 3>) {
    out.tile([0, 0, 0], [A, B, C]).store(0.0);
}

fn main() {}
