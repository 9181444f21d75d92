use tile_kernel::prelude::*;

mod helpers {
    #[tile_kernel::tile_const]
    pub const SIZE: usize = 64;
}
#[allow(unused_imports)]
use helpers::*;

const SIZE: usize = 128;

#[tile_kernel(N = SIZE)]
fn kernel<const N: usize>(out: &mut [f32]) {
    out[N] = 1.0;
}

fn main() {}
