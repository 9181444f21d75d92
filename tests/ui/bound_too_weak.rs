use tile_kernel::prelude::*;

#[tile_kernel(T = [f32], BLOCK = 64)]
fn kernel<T: Num, const BLOCK: usize>(x: &[T], out: &mut [T]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v.sqrt());
}

fn main() {}
