use tile_kernel::prelude::*;

#[tile_fn]
fn root<T: Float>(v: Tile<T>) -> Tile<T> {
    v.sqrt()
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[i32], out: &mut [i32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(root(v));
}

fn main() {}
