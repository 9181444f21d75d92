use tile_kernel::prelude::*;

#[tile_kernel(T = [f32, f16], BLOCK = 64)]
fn clear<T: Float, const BLOCK: usize>(out: &mut [T]) {
    out.tile([0], [BLOCK]).store(0.0);
}

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::auto()?;
    let mut out = device.zeros::<f64>(64)?;
    clear(&mut out).launch(&device, (1,))
}
