use tile_kernel::prelude::*;

#[tile_fn]
fn clear(memory: &mut [f32]) {
    memory[0] = 0.0;
}

#[tile_kernel]
fn kernel(x: &[f32]) {
    clear(x);
}

fn main() {}
