use tile_kernel::prelude::*;

mod library {
    #[tile_kernel::tile_type]
    pub struct Scale(pub f32);
}
use library::*;

struct Scale(f32);

#[tile_kernel]
fn kernel(out: &mut [f32]) {
    out[0] = Scale(2.0).0;
}

fn main() {}
