use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let scale = if x.len() > BLOCK { 2.0 };
    out[0] = scale;
}

fn main() {}
