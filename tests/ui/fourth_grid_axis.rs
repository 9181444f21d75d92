use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[program_id(3)] = x[0];
}

fn main() {}
