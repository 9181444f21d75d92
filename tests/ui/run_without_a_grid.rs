use tile_kernel::prelude::*;

#[tile_kernel]
fn kernel(x: &Tensor<f32, 2>, out: &mut [f32]) {
    out[0] = x[[0, 0]];
}

fn main() {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros(4).unwrap(), device.zeros(2).unwrap());
    kernel(x.view([2, 2]).unwrap(), &mut out).run(&device).unwrap();
}
