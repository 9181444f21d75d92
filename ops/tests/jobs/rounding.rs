use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

/// The values that a group's codes can stand for: a step, and its least and greatest multiple.
fn levels(kind: Quantisation, group: &[f64]) -> (f64, f64, f64) {
    let (low, high) =
        group.iter().fold((0.0_f64, 0.0_f64), |(low, high), &x| (low.min(x), high.max(x)));
    if kind == Quantisation::Q8 {
        return (f16::from_f64(high.max(-low) / 127.0).to_f64(), -127.0, 127.0);
    }
    let step = (high - low) / 15.0;
    let zero = (-low / step).round();
    (step, -zero, 15.0 - zero)
}

fn check<S: ModelFloat>(device: &Device, kind: Quantisation, shape: [usize; 2]) -> Result {
    let dice = &mut Dice(22);
    // The first rows are zeros, all above zero and all below it.
    let weights = Array::<S, 2>::new(device, shape, |[row, col]| {
        let value = dice.value() * (1 + col / 32 % 5) as f64;
        [0.0, value.abs() + 1.0, -value.abs() - 1.0].get(row).copied().unwrap_or(value)
    })?;
    let floats = Vec::from_iter(weights.values.iter().map(|&x| x.cast::<S>()));
    let mut rounded = Array::<f32, 2>::blank(device, shape)?;
    QuantisedMatrix::from_floats(device, kind, &floats, shape)?
        .dequantise(device, rounded.view_mut())?;

    let (rounded, size) = (rounded.read()?, if kind == Quantisation::Q8 { 32 } else { 128 });
    let [groups, results] = [&weights.values, &rounded]
        .map(|all| all.chunks(shape[1]).flat_map(|row| row.chunks(size)));
    for (group, results) in groups.zip(results) {
        let (step, least, most) = levels(kind, group);
        for (&weight, &result) in group.iter().zip(results) {
            // A weight that is halfway between two levels may take either.
            let is_nearest = [-1e-3, 1e-3].iter().any(|nudge| {
                let level = if step > 0.0 {
                    (weight / step + nudge).round().clamp(least, most)
                } else {
                    0.0
                };
                (result - level * step).abs() <= 1e-3 * step
            });
            assert!(
                is_nearest,
                "{kind:?} of {shape:?}: {weight} became {result}, with a step of {step}"
            );
        }
    }
    Ok(())
}

tile_kernel_tests::on_every_device! {
    fn each_weight_takes_its_nearest_level(device: &Device) -> Result {
        let all = [[9, 576], [5, 100], [4, 1], [0, 256]].into_iter().flat_map(|shape| [(Quantisation::Int4, shape), (Quantisation::Q8, shape)]);
        check_all(cases(device, 1, all.enumerate()), |device, &(number, (kind, shape))| {
            with_type!(number, check(device, kind, shape))
        })
    }
}

#[test]
fn bad_weights_are_refused() {
    for kind in [Quantisation::Int4, Quantisation::Q8] {
        let convert =
            |weights: &[f32]| QuantisedMatrix::from_floats(&Device::cpu(), kind, weights, [2, 2]);
        assert_refused(convert(&[1.0; 3]), "needs 2 × 2 weights");
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert_refused(convert(&[1.0, 2.0, bad, 3.0]), "not finite in row 1");
        }
    }
}
