use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64, num_warps = 4)]
fn kernel<const BLOCK: usize>(x: &[f32], out: &mut [f32]) {
    let v = x.tile([0], [BLOCK]).load();
    out.tile([0], [BLOCK]).store(v);
}

fn main() {
    let device = Device::auto().unwrap();
    let (x, mut out) = (device.zeros(64).unwrap(), device.zeros(64).unwrap());
    kernel(&x, &mut out).launch(&device, (1,)).unwrap();
}
