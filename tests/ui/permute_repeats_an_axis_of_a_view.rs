use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut Tensor<f32, 2>) {
    out.permute([1, 1])[[0, 0]] = 1.0;
}

fn main() {}
