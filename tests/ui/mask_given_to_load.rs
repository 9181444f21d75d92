use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let positions = arange(BLOCK);
    out.tile([0], [BLOCK]).store(x.at(positions).load(positions < x.len()));
}

fn main() {}
