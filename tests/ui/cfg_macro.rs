use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    if cfg!(debug_assertions) {
        out[0] = 1.0;
    }
}

fn main() {}
