use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &Tensor<f32, 2>, w: &Tensor<bf16, 2>) {
    let _ = dot(x.tile([0, 0], [16, 16]).load(), w.tile([0, 0], [16, 16]).load());
}

fn main() {}
