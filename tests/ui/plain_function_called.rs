use tile_kernel::prelude::*;

fn half(v: f32) -> f32 {
    v / 2.0
}

#[tile_kernel(BLOCK = 64)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v * half(3.0));
}

fn main() {
    let device = Device::auto().unwrap();
    let (x, mut out) = (device.zeros(64).unwrap(), device.zeros(64).unwrap());
    kernel(&x, &mut out).launch(&device, (1,)).unwrap();
}
