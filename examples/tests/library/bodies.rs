//! The library's bodies in another crate's kernels.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_ops::bodies::{attend, multiply, unmasked};
use tile_kernel_tests::on_every_device;

/// Documents, each causal or not, with a bias by distance.
#[tile_kernel(fast_math, warps = 4, stages = 2)]
fn documents(
    qk: &Tensor<f16, 4>,
    v: &Tensor<f16, 4>,
    out: &mut Tensor<f16, 4>,
    starts: &[i32],
    is_causal: bool,
) {
    let score = |products: Tile<f32>, rows: Tile<i32>, cols: Tile<i32>| {
        products - (cols - rows).abs().cast::<f32>() * 0.05
    };
    attend(qk, qk, v, out, [64, 32, 16], score, |rows| {
        let end = if is_causal { rows + 1 } else { unmasked(rows).1 };
        (starts.at(rows).load(), end)
    });
}

#[tile_kernel]
fn negated(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    multiply(a, b, out, [16, 16, 16], |sums, _, _| -sums);
}

#[test]
fn a_mask_in_memory_leaves_the_producer_its_loads() {
    assert!(documents::VARIANTS[0].cuda().contains("tk::tma_load(slot"));
}

/// The first feature of each result, where every product is 0 and each value is its position.
fn positions_seen(device: &Device, starts: &[i32], is_causal: bool) -> Result<Vec<f32>, Error> {
    let (len, shape) = (starts.len(), [1, 1, starts.len(), 8]);
    let values: Vec<f16> = (0..len * 8).map(|i| f16::from_f32((i / 8) as f32)).collect();
    let (qk, v, mut out) =
        (device.zeros(len * 8)?, device.upload(&values)?, device.zeros(len * 8)?);
    let starts = device.upload(starts)?;
    documents(qk.view(shape)?, v.view(shape)?, out.view_mut(shape)?, &starts, is_causal)
        .launch(device, (len.div_ceil(64), 1, 1))?;
    Ok(out.to_vec()?.into_iter().step_by(8).map(f16::to_f32).collect())
}

on_every_device! {
    fn a_score_and_a_mask(device: &Device) -> Result<(), Error> {
        let starts: Vec<i32> = (0..150).map(|row| [0, 5, 70, 128].into_iter().rfind(|&start| start <= row).unwrap()).collect();
        for is_causal in [true, false] {
            for (row, got) in (0..).zip(positions_seen(device, &starts, is_causal)?) {
                let keys = starts[row as usize]..if is_causal { row + 1 } else { 150 };
                let weight = |key: i32| (-0.05 * f64::from((key - row).abs())).exp();
                let total: f64 = keys.clone().map(weight).sum();
                let wanted = keys.map(|key| f64::from(key) * weight(key) / total).sum::<f64>();
                assert!((f64::from(got) - wanted).abs() <= 2e-3 * wanted, "{row}: {got}, not {wanted}");
            }
        }
        Ok(())
    }

    fn a_mask_that_moves_back_is_refused(device: &Device) -> Result<(), Error> {
        let starts: Vec<i32> = (0..100).map(|row| if row == 63 { 40 } else { 0 }).collect();
        let error = positions_seen(device, &starts, true).unwrap_err();
        assert!(error.to_string().contains("a mask's range moves back"), "{error}");
        Ok(())
    }
}

#[test]
fn shapes_that_disagree_are_refused() -> Result<(), Error> {
    let device = Device::cpu();
    let (zeros, starts) = (device.zeros::<f16>(1000)?, device.zeros(10)?);
    let view = |shape: [usize; 4]| zeros.slice(..shape.iter().product::<usize>())?.reshape(shape);
    for (qk, v, shape, cause) in [
        ([1, 1, 4, 8], [1, 1, 5, 8], [1, 1, 4, 8], "disagree"),
        ([1, 1, 4, 8], [1, 1, 4, 8], [1, 1, 4, 4], "disagree"),
        ([1, 1, 4, 20], [1, 1, 4, 8], [1, 1, 4, 8], "wider than its tile"),
    ] {
        let mut out = device.zeros(shape.iter().product())?;
        let call = documents(view(qk)?, view(v)?, out.view_mut(shape)?, &starts, true);
        let error = call.launch(&device, (1,)).and_then(|()| device.synchronize()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let (a, mut out) = (zeros.slice(..6)?.reshape([2, 3])?, device.zeros(6)?);
    let launched = negated(a, a, out.view_mut([2, 3])?).launch(&device, (1,));
    assert_eq!(
        launched.and_then(|()| device.synchronize()).unwrap_err().kind(),
        ErrorKind::Assertion
    );
    Ok(())
}
