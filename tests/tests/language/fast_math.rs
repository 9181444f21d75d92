//! `fast_math` changes rounding, and never whether a result is finite.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Variant};
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::table::{Table, put};

const WIDTH: usize = 64;

/// Each result is 0 without `fast_math`, if `same` equals `x`, and `product` is their product.
#[tile_kernel(fast_math)]
fn cancellations(x: &[f32], same: &[f32], product: &[f32], n: f32, out: &mut Tensor<f32, 2>) {
    let (a, b) = (x.tile([0], [64]).load(), same.tile([0], [64]).load());
    let p = product.tile([0], [64]).load();
    put(out, 0, (a * a - b * b).sqrt() + (b * b - a * a).sqrt());
    put(out, 1, (a * b - p).exp() - 1.0);
    put(out, 2, (a * b - p) * p * p);
    put(out, 3, (p - b * a).cast::<f16>().cast::<f32>());
    put(out, 4, (a * b - p).tanh());
    put(out, 5, (a / b).acos());
    put(out, 6, (a / b).ln().sqrt());
    put(out, 7, (a / b).floor() - 1.0);
    put(out, 8, (a * b).fract() - p.fract());
    put(out, 9, (!(a * b).is_finite()).cast::<f32>());
    put(out, 10, (a * b != p).cast::<f32>());
    let mut left = zeros::<f32>([64]);
    for _ in 0..x.len() / 32 {
        left = left.sqrt() + (a * b - p);
    }
    put(out, 11, left);
    // The mean of a constant row, as in a layer norm.
    let sevens = (a == b).select(7.0, 0.0);
    put(out, 12, sevens - sevens.reduce_sum() * 12.0 / n);
}

/// Each result is near 1, though what it is made of is near the ends of the range.
#[tile_kernel(fast_math)]
fn extremes(ones: &[f32], huge: f32, tiny: f32, out: &mut Tensor<f32, 2>) {
    let one = ones.tile([0], [64]).load();
    let (large, small) = (one * huge, one * tiny);
    put(out, 0, large / huge);
    put(out, 1, small / tiny);
    put(out, 2, large / large.max(1.0));
    put(out, 3, large.recip() * huge);
    put(out, 4, small.abs() * 1e30 * 1e10);
    put(out, 5, large.abs() * 1e-30 * 1e-20 * 3.333_333_3e11);
    put(out, 6, small.sqrt() * 1e20);
    put(out, 7, small.rsqrt() * 1e-20);
    put(out, 8, small.ln() / -92.103_41);
    put(out, 9, (one * -88.0).exp() * 1.651_636_3e38);
    put(out, 10, (one * -88.0).sigmoid() * 1.651_636_3e38);
    put(out, 11, (one * -130.0).exp2().log2() / -130.0);
    put(out, 12, (one * 1e-20).erf() * 8.862_269e19);
    put(out, 13, (one * 1.000_000_1).ln() * 8_388_608.0);
    // A log-softmax, written naively.
    let x = (arange(64) == 0).select(one * 90.0, 0.0);
    let weights = (x - x.reduce_max()).exp();
    put(out, 14, (arange(64) == 0).select(1.0, (weights / weights.reduce_sum()).ln() / -90.0));
    // The first product underflows to zero.
    put(out, 15, (-small.abs() * tiny.sqrt() * huge).sqrt() + 1.0);
}

/// A running sum whose terms cancel, but not within a thread.
#[tile_kernel(fast_math)]
fn growing_sum(x: &Tensor<f32, 2>, growth: f32, out: &mut [f32]) {
    let mut total = 0.0;
    for row in 0..x.dim(0) {
        total = total * growth + x.tile([row, 0], [1, 64]).load().reduce_sum();
    }
    out[0] = total;
}

/// Softmax over two passes, the second of which computes the scaled values again.
#[tile_kernel(fast_math)]
fn two_passes(x: &[f32], again: &[f32], scale: f32, out: &mut Tensor<f32, 2>) {
    let peak = (x.tile([0], [64]).load() * scale).reduce_max();
    put(out, 0, (again.tile([0], [64]).load() * scale - peak).exp());
}

/// Stores three results, or else the roots of their differences from those that were `saved`.
#[tile_fn]
fn residues(x: &Tensor<f32, 2>, saved: Option<&Tensor<f32, 3>>, out: &mut Tensor<f32, 3>) {
    let (a, b) = (x.tile([0, 0], [16, 16]).load(), x.tile([16, 0], [16, 16]).load());
    let weights = (a - a.max_axis(1).insert_axis(1)).exp();
    let mut total = zeros::<f32>([16]);
    for at in (0..x.dim(0)).step_by(16) {
        total = total * 0.9 + x.tile([at, 0], [16, 16]).load().abs().sum_axis(1);
    }
    let results = [
        weights / weights.sum_axis(1).insert_axis(1),
        dot(a / b, b),
        total.insert_axis(1).broadcast([16, 16]),
    ];
    #[unroll]
    for i in 0..3 {
        let mut result = results[i];
        if let Some(saved) = saved {
            result = (result - saved.index_axis(0, i).tile([0, 0], [16, 16]).load()).sqrt();
        }
        out.index_axis(0, i).tile([0, 0], [16, 16]).store(result);
    }
}

#[tile_kernel]
fn exact_results(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 3>) {
    residues(x, None, out);
}

#[tile_kernel(fast_math)]
fn fast_residues(x: &Tensor<f32, 2>, saved: &Tensor<f32, 3>, out: &mut Tensor<f32, 3>) {
    residues(x, Some(saved), out);
}

/// Stores a power and a logarithm, or else their differences from those `saved`, magnified.
#[tile_fn]
fn magnified(x: &[f32], saved: Option<&Tensor<f32, 2>>, out: &mut Tensor<f32, 2>) {
    let x = x.tile([0], [64]).load();
    let results = [(x / 3.0).exp(), x.ln() * 1e35];
    #[unroll]
    for i in 0..2 {
        let mut result = results[i];
        if let Some(saved) = saved {
            result = (result - saved.index_axis(0, i).tile([0], [64]).load()) * 1e20;
        }
        put(out, i, result);
    }
}

#[tile_kernel]
fn exact_powers(x: &[f32], out: &mut Tensor<f32, 2>) {
    magnified(x, None, out);
}

#[tile_kernel(fast_math)]
fn fast_magnified(x: &[f32], saved: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>) {
    magnified(x, Some(saved), out);
}

/// A softmax whose maximum has a floor, so that no weight need be 1.
#[tile_kernel(fast_math)]
fn floored(x: &[f32], out: &mut Tensor<f32, 2>) {
    let x = x.tile([0], [64]).load();
    let weights = (x - x.reduce_max().max(0.0)).exp();
    put(out, 0, weights / weights.reduce_sum());
}

/// Attention in the ways that people write its scores. `bias` is for form 0 alone.
#[tile_kernel(FORM = tune([0, 1, 2, 3]), warps = 4, fast_math, grid = (1,))]
fn attend<const FORM: usize>(
    q: &Tensor<bf16, 2>,
    k: &Tensor<bf16, 2>,
    v: &Tensor<bf16, 2>,
    bias: &[f32],
    out: &mut Tensor<f32, 2>,
    scale: f32,
) {
    let query = q.tile([0, 0], [64, 64]).load();
    let (mut peak, mut total) = (full([64], f32::NEG_INFINITY), zeros::<f32>([64]));
    let mut acc = zeros::<f32>([64, 64]);
    for at in (0..k.dim(0)).step_by(64) {
        let products = dot(query, k.tile([at, 0], [64, 64]).load().t());
        let scores = if FORM == 0 {
            products * scale + bias.tile([at], [64]).load().insert_axis(0)
        } else if FORM == 2 {
            products / scale.recip()
        } else {
            products * scale
        };
        let highest = if FORM == 3 { products.max_axis(1) * scale } else { scores.max_axis(1) };
        let raised = peak.max(highest);
        let (weights, decay) = ((scores - raised.insert_axis(1)).exp(), (peak - raised).exp());
        (peak, total) = (raised, total * decay + weights.sum_axis(1));
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<bf16>(), v.tile([at, 0], [64, 64]).load());
    }
    out.tile([0, 0], [64, 64]).store(acc / total.insert_axis(1));
}

/// Checks 128 keys against `f64`. Query `i` and key `j` have the product `query(i) * key(j) + j % 3`.
fn check_attention(
    device: &Device,
    form: &'static Variant,
    [query, key, bias]: [&dyn Fn(usize) -> f32; 3],
    scale: f32,
) -> Result<(), Error> {
    let matrix = |rows: usize, element: &dyn Fn(usize, usize) -> f32| {
        let values: Vec<bf16> = (0..rows * 64).map(|at| element(at / 64, at % 64).cast()).collect();
        device.upload(&values)
    };
    let q = matrix(64, &|i, d| [query(i), 1.0, 0.0][d.min(2)])?;
    let k = matrix(128, &|j, d| [key(j), (j % 3) as f32, 0.0][d.min(2)])?;
    let v = matrix(128, &|j, _| j as f32)?;
    let biases = device.upload(&(0..128).map(bias).collect::<Vec<_>>())?;
    let mut out = device.zeros(64 * 64)?;
    let (q, k, v) = (q.view([64, 64])?, k.view([128, 64])?, v.view([128, 64])?);
    attend(q, k, v, &biases, out.view_mut([64, 64])?, scale).pin(form).run(device)?;

    for (i, row) in out.to_vec()?.chunks(64).enumerate() {
        let score = |j: usize| f64::from((query(i) * key(j) + (j % 3) as f32) * scale + bias(j));
        let peak = (0..128).map(score).fold(f64::MIN, f64::max);
        let weight = |j: usize| (score(j) - peak).exp();
        let wanted =
            (0..128).map(|j| weight(j) * j as f64).sum::<f64>() / (0..128).map(weight).sum::<f64>();
        let is_near = |&got: &f32| (f64::from(got) - wanted).abs() <= wanted / 256.0;
        assert!(row.iter().all(is_near), "{form}, query {i}: {}, not {wanted}", row[0]);
    }
    Ok(())
}

#[tile_kernel(fast_math)]
fn harmless(x: &mut Tensor<f32, 2>, scale: f32, eps: f32) {
    let (a, b) = (x.tile([0, 0], [1, 64]).load(), x.tile([1, 0], [1, 64]).load());
    put(x, 0, a * scale + b);
    put(x, 1, 0.5 * b * (1.0 + (b * (0.8 + 0.04 * b * b)).tanh()));
    put(x, 2, a / (1.0 + (-a).exp()) * (a * b).reduce_sum());
    put(x, 3, (a * eps - b).sqrt());
}

#[test]
fn what_is_harmless_is_still_rewritten() {
    let cuda = harmless::VARIANTS[0].lowerings()[0].cuda();
    assert_eq!(cuda.matches("::fma(").count(), 3, "{cuda}");
    for function in ["fast_tanh", "fast_exp", "fast_div", "fast_sqrt"] {
        assert!(cuda.contains(function), "{function} is not in {cuda}");
    }
    for form in attend::VARIANTS {
        let cuda = form.lowerings()[0].cuda();
        assert!(cuda.contains("tk::flushed_exp2(::fma("), "{form}: {cuda}");
        assert!(!cuda.contains("[i] = tk::div("), "{form}: {cuda}");
        // The bias is loaded between the products, which keeps them from overlapping.
        let has_bias = form.constant("FORM") == Some(0);
        assert!(has_bias || cuda.contains("tk::wgmma_wait<1>"), "{form}: {cuda}");
    }
}

/// A softmax in two passes, and its logarithm of a sum in another base.
#[tile_kernel(fast_math)]
fn reloaded(x: &[f32], other: &[f32], of_other: bool, out: &mut Tensor<f32, 2>) {
    let (mut peak, mut total) = (f32::MIN, 0.0f32);
    for at in (0..x.len()).step_by(64) {
        let values = x.tile([at], [64]).load();
        let raised = peak.max(values.reduce_max());
        (peak, total) =
            (raised, total * (peak - raised).exp() + (values - raised).exp().reduce_sum());
    }
    put(out, 0, full([64], (peak + total.ln()) * core::f32::consts::LOG2_E));
    if of_other {
        put(out, 1, (other.tile([0], [64]).load() - peak).exp());
    } else {
        put(out, 1, (x.tile([0], [64]).load() - peak).exp() / total);
    }
}

#[test]
fn both_passes_of_a_softmax_take_the_quick_power() {
    let cuda = reloaded::VARIANTS[0].lowerings()[0].cuda();
    assert_eq!(cuda.matches("flushed_exp2(").count(), 2, "{cuda}");
}

on_every_device! {
    fn only_a_softmaxs_own_weights_are_flushed(device: &Device) -> Result<(), Error> {
        let (x, other) = (device.upload(&[3.0; 2 * WIDTH])?, device.upload(&[-87.0; WIDTH])?);
        for (of_other, weight) in [(false, 1.0 / 128.0), (true, (-90f64).exp())] {
            let mut out = Table::new(device, 2, WIDTH)?;
            reloaded(&x, &other, of_other, out.view()?).launch(device, (1,))?;
            let mut rows = out.read(of_other)?;
            rows.expect_near("logarithm", [(3.0 / 2f64.ln() + 7.0, 1e-4); WIDTH]);
            rows.expect_near("weights", [(weight, weight * 1e-4); WIDTH]);
        }
        Ok(())
    }

    fn what_cancels_exactly_still_does(device: &Device) -> Result<(), Error> {
        let x: Vec<f32> = (0..WIDTH).map(|i| (i as f32 * 1.37 - 44.0).exp()).collect();
        let product = device.upload(&x.iter().map(|x| x * x).collect::<Vec<_>>())?;
        let (x, mut out) = (device.upload(&x)?, Table::new(device, 13, WIDTH)?);
        cancellations(&x, &x, &product, 768.0, out.view()?).launch(device, (1,))?;
        let mut rows = out.read("cancellations")?;
        (0..13).for_each(|row| rows.expect_near(&format!("row {row}"), [(0.0, 0.0); WIDTH]));
        Ok(())
    }

    fn a_power_that_cancels_may_be_scaled(device: &Device) -> Result<(), Error> {
        let x = device.upload(&(0..WIDTH).map(|i| 190.0 + i as f32).collect::<Vec<_>>())?;
        let (mut saved, mut out) = (device.zeros(2 * WIDTH)?, Table::new(device, 2, WIDTH)?);
        exact_powers(&x, saved.view_mut([2, WIDTH])?).launch(device, (1,))?;
        fast_magnified(&x, saved.view([2, WIDTH])?, out.view()?).launch(device, (1,))?;
        let mut rows = out.read("magnified")?;
        ["exp", "ln"].into_iter().for_each(|name| rows.expect(name, [0.0; WIDTH]));
        Ok(())
    }

    fn the_ends_of_the_range_are_kept(device: &Device) -> Result<(), Error> {
        let (ones, mut out) = (device.upload(&[1.0; WIDTH])?, Table::new(device, 16, WIDTH)?);
        extremes(&ones, 3e38, 1e-40, out.view()?).launch(device, (1,))?;
        let mut rows = out.read("extremes")?;
        (0..16).for_each(|row| rows.expect_near(&format!("row {row}"), [(1.0, 2e-5); WIDTH]));
        Ok(())
    }

    fn a_sum_that_cancels_is_not_scaled_in_shares(device: &Device) -> Result<(), Error> {
        let x = device.upload(&(0..192).map(|i| [1.0, -1.0][i / 32 % 2] * 2f32.powi(100)).collect::<Vec<_>>())?;
        let mut out = device.upload(&[1.0])?;
        growing_sum(x.view([3, 64])?, 1e10, &mut out).launch(device, (1,))?;
        assert_eq!(out.to_vec()?, [0.0]);
        Ok(())
    }

    fn a_second_pass_rounds_as_the_first(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[1.134_139_8e12; WIDTH])?, Table::new(device, 1, WIDTH)?);
        two_passes(&x, &x, 0.180_336_88, out.view()?).launch(device, (1,))?;
        out.read("two passes")?.expect("weights", [1.0; WIDTH]);
        Ok(())
    }

    fn weights_products_and_running_sums_are_exact_before_a_root(device: &Device) -> Result<(), Error> {
        let x = device.upload(&(0..768).map(|i| (i as f32).sin() + 1.5).collect::<Vec<_>>())?;
        let (x, shape) = (x.view([48, 16])?, [3, 16, 16]);
        let (mut saved, mut out) = (device.zeros(768)?, device.zeros(768)?);
        exact_results(x, saved.view_mut(shape)?).launch(device, (1,))?;
        fast_residues(x, saved.view(shape)?, out.view_mut(shape)?).launch(device, (1,))?;
        let is_zero: Vec<_> = out.to_vec()?.chunks(256).map(|part| part == [0.0; 256]).collect();
        assert_eq!(is_zero, [true; 3]);
        Ok(())
    }

    fn weights_that_are_all_subnormal_still_have_a_sum(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[-90.0; WIDTH])?, Table::new(device, 1, WIDTH)?);
        floored(&x, out.view()?).launch(device, (1,))?;
        out.read("floored")?.expect_near("weights", [(1.0 / 64.0, 1e-6); WIDTH]);
        Ok(())
    }

    fn attention_takes_any_finite_mask(device: &Device) -> Result<(), Error> {
        for device in each_lowering(device) {
            for mask in [-1e4, -1e10, -1e30, f32::MIN] {
                for masked in [70, 128] {
                    let bias = |j: usize| if j < masked { mask } else { 0.0 };
                    check_attention(&device, &attend::VARIANTS[0], [&|_| 1.0, &|_| 1.0, &bias], 0.125)?;
                }
            }
        }
        Ok(())
    }

    fn attention_takes_scores_of_any_size(device: &Device) -> Result<(), Error> {
        // Rows of one thread differ, so that only some take the exact path. Those whose products
        // are still whole numbers have weights other than 0 and 1.
        let query = |i: usize| [1.0, -1.0][i % 2] * [1.0, 512.0, 1048576.0, 2f32.powi(100)][i / 8 % 4];
        let key = |j: usize| if j < 70 { 1.0 } else { 1.5 };
        for (device, form) in each_lowering(device).iter().flat_map(|on| attend::VARIANTS[1..].iter().map(move |form| (on, form))) {
            for scale in [0.25, 2f32.powi(-110)] {
                check_attention(device, form, [&query, &key, &|_| 0.0], scale)?;
            }
        }
        Ok(())
    }
}
