use tile_kernel::prelude::*;

#[tile_kernel(BLOCK = 64)]
fn clear<const BLOCK: usize>(out: &mut [f32]) {
    out.tile([0], [BLOCK]).store(0.0);
}

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::auto()?;
    let mut out = device.zeros::<f32>(64)?;
    clear(&out).launch(&device, (1,))
}
