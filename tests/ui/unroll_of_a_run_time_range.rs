use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    #[unroll]
    for i in 0..x.len() {
        out[i] = x[i];
    }
}

fn main() {}
