use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(#[shape(n)] #[shape(m)] out: &mut [f32]) {
    out[0] = 1.0;
}

fn main() {}
