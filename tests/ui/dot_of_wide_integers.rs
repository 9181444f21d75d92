use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &Tensor<i32, 2>, out: &mut Tensor<i32, 2>) {
    let v = x.tile([0, 0], [BLOCK, 16]).load();
    out.tile([0, 0], [BLOCK, BLOCK]).store(dot(v, v.t()));
}

fn main() {}
