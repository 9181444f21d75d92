use tile_kernel::prelude::*;

#[tile_kernel(T = [f32, f16], BLOCK = 64)]
fn kernel<T: Float, const BLOCK: usize>(x: &[T], out: &mut [T], scale: f32) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v * scale);
}

fn main() {}
