use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    out.at(-arange(BLOCK)).store(x[0]);
}

fn main() {}
