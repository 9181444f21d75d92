use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn clear<const BLOCK: usize>(out: &mut [f32]) {
    out.tile([0], [BLOCK]).store(0.0);
}

specialize!(clear_none = clear(BLOCK = 0));

fn main() {}
