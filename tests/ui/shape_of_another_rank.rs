use tile_kernel::prelude::*;

#[tile_kernel(grid = (m,))]
fn kernel(#[shape(m)] x: &Tensor<f32, 2>, #[shape(m)] out: &mut [f32]) {
    out[0] = x[[0, m]];
}

fn main() {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros(4).unwrap(), device.zeros(2).unwrap());
    kernel(x.view([2, 2]).unwrap(), &mut out).launch_with(&device, kernel::grid).unwrap();
}
