mod defaults {
    #[tile_kernel::tile_const]
    pub const SCALE: f32 = 2.0;
}
use defaults::*;

const SCALE: f32 = 3.0;

#[tile_kernel::tile_const]
const DOUBLE: f32 = SCALE * 2.0;

fn main() {}
