use tile_kernel::prelude::*;

#[tile_fn]
fn same<T>(v: Tile<T>) -> Tile<T> {
    v
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(same(v));
}

fn main() {}
