use tile_kernel::prelude::*;

#[tile_type]
struct Scale(f32);

impl Scale {
    fn apply(&self, x: f32) -> f32 {
        x * self.0
    }
}

#[tile_kernel]
fn kernel(scale: Scale, out: &mut [f32]) {
    out[0] = scale.apply(1.0);
}

#[tile_fn]
fn helper(scale: Scale) -> f32 {
    scale.apply(2.0)
}

fn main() {}
