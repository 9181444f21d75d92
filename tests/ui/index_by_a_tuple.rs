use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>) {
    out[[0, 0]] = x[(0, 0)];
}

fn main() {}
