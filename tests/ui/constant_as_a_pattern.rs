use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    out[0] = match x.len() {
        BLOCK => 1.0,
        _ => 0.0,
    };
}

fn main() {}
