use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(out: &mut [u8]) {
    out.at(arange(BLOCK)).atomic_add(1);
}

fn main() {}
