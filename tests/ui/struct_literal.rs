use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &[f32], out: &mut [f32]) {
    let point = Point { x: x[0] };
    out[0] = point.x;
}

fn main() {}
