use tile_kernel::prelude::*;

mod helpers {
    #[tile_kernel::tile_fn]
    pub fn twice<T: tile_kernel::Num>(v: T) -> T {
        v + v
    }
}
#[allow(unused_imports)]
use helpers::*;

#[tile_fn]
fn outer(v: f32) -> f32 {
    twice(v)
}

fn twice<T: Num>(v: T) -> T {
    v
}

fn main() {}
