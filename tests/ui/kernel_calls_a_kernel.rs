use tile_kernel::prelude::*;

#[tile_kernel]
fn clear(out: &mut [f32]) {
    out[0] = 0.0;
}

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    clear(out);
}

fn main() {}
