use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>) {
    out.at(arange(BLOCK)).store(x[[0, 0]]);
}

fn main() {}
