use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let offsets = arange(BLOCK);
    out.at(ofsets).store(x.at(offsets).load());
}

fn main() {}
