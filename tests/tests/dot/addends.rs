//! Sums of products that start from a loaded tile.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

#[tile_kernel(warps = 4)]
fn doubled(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, c: &mut Tensor<f32, 2>) {
    let place = c.tile([0, 0], [64, 32]);
    let mut acc = place.load() * 2.0;
    for k in (0..a.dim(1)).step_by(16) {
        acc += dot(a.tile([0, k], [64, 16]).load(), b.tile([k, 0], [16, 32]).load());
    }
    place.store(acc);
}

#[tile_kernel(warps = 4)]
fn overwritten(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, c: &mut Tensor<f32, 2>) {
    let place = c.tile([0, 0], [64, 32]);
    let mut acc = place.load() * 2.0;
    for k in (0..a.dim(1)).step_by(16) {
        acc += dot(a.tile([0, k], [64, 16]).load(), b.tile([k, 0], [16, 32]).load());
        c[[0, 0]] = 100.0;
    }
    place.store(acc);
}

#[test]
fn the_load_follows_the_loop_unless_that_writes_it() {
    let loads_late = |cuda: &str| {
        let body = &cuda[cuda.find("extern \"C\"").unwrap()..];
        body.find("tk::Wgmma").unwrap() < body.find("tk::advance(c_a2.data").unwrap()
    };
    assert!(loads_late(doubled::VARIANTS[0].cuda()));
    assert!(!loads_late(overwritten::VARIANTS[0].cuda()));
}

on_every_device! {
    fn the_start_is_added_once(device: &Device) -> Result<(), Error> {
        let [a, b, c] = [([60, 48], 1), ([48, 32], 2), ([60, 32], 3)].map(|(shape, seed)| Matrix::random(shape, seed));
        let expected = a.times(&b).map(|i, j, sum| sum + 2.0 * c.at(i, j));
        let (a, b) = (a.on::<f16>(device, Rows)?, b.on::<f16>(device, Rows)?);
        let [mut first, mut second]: [Stored<f32>; 2] = [c.on(device, Rows)?, c.on(device, Rows)?];
        doubled(a.view(), b.view(), first.view_mut()).launch(device, (1,))?;
        first.assert_is(&expected, "doubled");
        overwritten(a.view(), b.view(), second.view_mut()).launch(device, (1,))?;
        second.assert_is(&expected, "overwritten");
        Ok(())
    }

    fn a_loop_that_does_not_run_keeps_the_sign_of_a_zero(device: &Device) -> Result<(), Error> {
        let (none, mut c) = (device.zeros::<f16>(0)?, device.upload(&[-0.0_f32, 0.0])?);
        doubled(none.view([1, 0])?, none.view([0, 2])?, c.view_mut([1, 2])?).launch(device, (1,))?;
        assert_eq!(c.to_vec()?.iter().map(|zero| zero.is_sign_negative()).collect::<Vec<_>>(), [true, false]);
        Ok(())
    }
}
