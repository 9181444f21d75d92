use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    for v in x.iter() {
        out[0] += v;
    }
}

fn main() {}
