use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(#[shape(N)] out: &mut [f32]) {
    out[N - 1] = 1.0;
}

fn main() {}
