use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    let pair = (v, v);
    out[0] = v.reduce(|a, b| a + b + pair.reduce(|p, q| (p.0 + q.0, p.1 + q.1)).0);
}

fn main() {}
