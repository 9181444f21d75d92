use tile_kernel::prelude::*;

mod defaults {
    #[tile_kernel::tile_const]
    pub const SCALE: f32 = 2.0;
}
use defaults::*;

const SCALE: f32 = 3.0;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v * SCALE);
}

fn main() {}
