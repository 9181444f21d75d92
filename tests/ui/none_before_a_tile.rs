use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let mut last = None;
    for start in (0..x.len()).step_by(BLOCK) {
        last = Some(x.tile([start], [BLOCK]).load());
    }
    out.tile([0], [BLOCK]).store(last.unwrap());
}

fn main() {}
