use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    assert!(x.len() > 1, "only {} values", x.len());
    out[0] = x[1];
}

fn main() {}
