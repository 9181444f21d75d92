use tile_kernel::prelude::*;

mod helpers {
    #[tile_kernel::tile_const]
    pub const TAPS: [(f32, u8); 2] = [(1.0, 1), (0.0, 2)];
}
#[allow(unused_imports)]
use helpers::*;

const TAPS: [(f32, u8); 2] = [(1.0, 1), (-0.0, 2)];

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    out[0] = TAPS[1].0;
}

fn main() {}
