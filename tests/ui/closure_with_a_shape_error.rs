use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    out[0] = tile_kernel_tests::library::bodies::sum_of(x, |v, _| v + zeros([8]));
}

fn main() {}
