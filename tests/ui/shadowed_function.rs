use tile_kernel::prelude::*;

fn arange(len: usize) -> Tile<usize> {
    tile_kernel::prelude::arange(len / 2)
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    out.at(arange(BLOCK)).store(x[0]);
}

fn main() {}
