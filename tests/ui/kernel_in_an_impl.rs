use tile_kernel::prelude::*;

pub struct Layer;

impl Layer {
    #[tile_kernel]
    fn kernel(out: &mut [f32]) {
        out[0] = 1.0;
    }
}

fn main() {}
