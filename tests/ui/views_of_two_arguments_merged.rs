use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], y: &Tensor<f32, 2>, out: &mut [f32], first: bool) {
    let source = if first { x } else { y.index_axis(0, 0) };
    out[0] = source[0];
}

fn main() {}
