use tile_kernel::prelude::*;

mod helpers {
    #[tile_kernel::tile_fn]
    pub fn scale(v: f32) -> f32 {
        v * 2.0
    }
}
#[allow(unused_imports)]
use helpers::*;

fn scale(v: f32) -> f32 {
    v * 3.0
}

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    out[0] = scale(out[0]);
}

fn main() {}
