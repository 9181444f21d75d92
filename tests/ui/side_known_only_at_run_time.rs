use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let positions = arange(x.len());
    out.at(positions).store(x.at(positions).load());
}

fn main() {}
