use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], y: &[f32], out: &mut [f32], first: bool) {
    let source = if first { x } else { y };
    out[0] = source[0];
}

fn main() {}
