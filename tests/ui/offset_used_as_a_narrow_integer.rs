use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(out: &mut [i32]) {
    for d in -1..=1 {
        out[0] = program_id(0) + d;
    }
}

fn main() {}
