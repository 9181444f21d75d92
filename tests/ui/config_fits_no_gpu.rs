use tile_kernel::prelude::*;

#[tile_kernel(configs = [(N = 1024), (N = 65536)], warps = 32)]
fn kernel<const N: usize>(x: &mut [f32], order: &[u32]) {
    let place = x.tile([0], [N]);
    place.store(place.load().gather(0, order.tile([0], [N]).load()));
}

fn main() {}
