use tile_kernel::prelude::*;

#[tile_fn]
fn double(v: Tile<f32>) -> Tile<f32> {
    v * 2
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(double(v));
}

fn main() {
    let device = Device::auto().unwrap();
    let (x, mut out) = (device.zeros(64).unwrap(), device.zeros(64).unwrap());
    kernel(&x, &mut out).launch(&device, (1,)).unwrap();
}
