//! Variables whose `let` has no value.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::outputs;

#[tile_kernel]
#[allow(clippy::needless_late_init)]
fn assigns_later(x: &[f32], out: &mut [f32], n: usize) {
    let (tile, sign);
    if n > 2 {
        (tile, sign) = (x.tile([0], [4]).load(), 1.0);
    } else {
        tile = zeros([4]);
        sign = -1.0;
    }
    out[0] = tile.reduce_sum() + sign;

    let width: usize;
    width = 2;
    out[1] = x.tile([0], [width]).load().reduce_sum();

    let (mut i, found) = (0, 0.0);
    let first;
    loop {
        if x[i] > n as f32 {
            first = x[i] + found;
            break;
        }
        i += 1;
    }
    out[2] = first;

    let mut scratch;
    for i in 0..n {
        scratch = x.tile([i], [2]).load();
        scratch *= 2.0;
        out[3] += scratch.reduce_max();
    }

    let rest;
    if n > 2 {
        rest = &x[n..];
        out[4] = rest[0];
    }
}

on_every_device! {
    fn each_path_gives_its_own_value(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0, 2.0, 3.0, 4.0])?;
        assert_eq!(outputs!(device, 5, |out| assigns_later(&x, out, 3)), [11.0, 3.0, 4.0, 18.0, 4.0]);
        assert_eq!(outputs!(device, 5, |out| assigns_later(&x, out, 1)), [-1.0, 3.0, 2.0, 4.0, 0.0]);
        Ok(())
    }
}
