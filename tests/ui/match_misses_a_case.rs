use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[0] = match program_id(0) {
        0 => x[0],
        1 => x[1],
    };
}

fn main() {}
