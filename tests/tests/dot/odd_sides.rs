//! Products with odd sides: each is right, and costs what its sides hold.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Variant};
use tile_kernel_tests::emulator::optimised_log;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{Columns, Rows};
use crate::matrix::{Matrix, Stored};

/// `a[.., ..end] · b[..end]`. The end of the slice clips the pieces of `b` along K.
#[tile_kernel(warps = 4, stages = 2)]
fn matmul(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>, end: u32) {
    let mut acc = zeros::<f32>([64, 176]);
    for k in (0..end as usize).step_by(48) {
        let right = b[..end as usize].tile([k, 0], [48, 176]).load();
        acc += dot(a.tile([0, k], [64, 48]).load(), right);
    }
    out.tile([0, 0], [64, 176]).store(acc);
}

#[tile_kernel(warps = 8, stages = 2, fast_math)]
fn attention(q: &Tensor<f16, 2>, k: &Tensor<f16, 2>, v: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let query = q.tile([0, 0], [128, 96]).load();
    let (mut peak, mut total) = (full([128], f32::MIN), zeros::<f32>([128]));
    let mut acc = zeros::<f32>([128, 96]);
    for at in (0..k.dim(0)).step_by(176) {
        let scores = dot(query, k.tile([at, 0], [176, 96]).load().t());
        let raised = peak.max(scores.max_axis(1));
        let (weights, decay) = ((scores - raised.insert_axis(1)).exp(), (peak - raised).exp());
        total = total * decay + weights.sum_axis(1);
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<f16>(), v.tile([at, 0], [176, 96]).load());
        peak = raised;
    }
    out.tile([0, 0], [128, 96]).store(acc / total.insert_axis(1));
}

/// The pieces of a gather are not joined, so two dots are in flight between iterations.
#[tile_kernel(warps = 8, stages = 2)]
fn paged(q: &Tensor<f16, 2>, kv: &Tensor<f16, 2>, table: &[u32], out: &mut Tensor<f32, 2>) {
    let (query, mut acc) = (q.tile([0, 0], [128, 96]).load(), zeros::<f32>([128, 96]));
    for at in (0..table.len()).step_by(64) {
        let rows = table.tile([at], [64]).load().cast::<usize>().insert_axis(1);
        let scores = dot(query, kv.at((rows, arange(96))).clip().load().t());
        acc *= scores.max_axis(1).insert_axis(1);
        acc += dot(scores.cast::<f16>(), kv.at((rows, 96 + arange(96))).clip().load());
    }
    out.tile([0, 0], [128, 96]).store(acc);
}

/// One half of an accumulator gates the other.
#[tile_kernel(warps = 4)]
fn gated(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let both = dot(a.tile([0, 0], [64, 32]).load(), b.tile([0, 0], [32, 192]).load());
    out.tile([0, 0], [64, 96]).store(both.slice_axis(1, ..96) * both.slice_axis(1, 96..));
}

fn assert_counts(variants: &[Variant], counts: &[(&str, usize)]) {
    let cuda = variants[0].cuda();
    let body = &cuda[cuda.find("extern \"C\"").unwrap()..];
    for &(text, count) in counts {
        assert_eq!(body.matches(text).count(), count, "`{text}` in\n{body}");
    }
}

/// Each dot is a chain along K, of 32 and 16 here.
#[test]
fn a_matmul_has_one_box_for_each_operand_and_wide_instructions() {
    let (boxes, dots) =
        ([("consumer_wait", 2), ("tma_load", 2)], [("Wgmma<176>", 2), ("Wgmma<", 2)]);
    assert_counts(matmul::VARIANTS, &[boxes, dots].concat());
    assert_counts(matmul::VARIANTS, &[("wgmma_wait<1>", 1)]);
}

/// The heads are in the prologue and in the loop; the tails in the loop and at its exit.
#[test]
fn attention_keeps_its_schedule() {
    let dots = [("Wgmma<176>", 2 * 2), ("Wgmma<96>", 2 * 3), ("Wgmma<", 10), ("wgmma_wait<3>", 1)];
    assert_counts(attention::VARIANTS, &dots);
    assert_counts(attention::VARIANTS, &[("tma_load", 3), ("ping_pong_arrive", 2)]);
    // The shuffles and the rare path of the softmax, and those of the last division.
    assert_counts(attention::VARIANTS, &[("shuffle_xor", 2), ("warp_any", 2)]);
}

#[test]
fn halves_of_an_accumulator_stay_in_their_threads() {
    assert_counts(gated::VARIANTS, &[("store_staged", 3), ("shuffle", 0), ("read_shared", 0)]);
}

/// The remarks C75xx say that ptxas has serialised a `wgmma`.
#[test]
fn none_spills_or_serialises() {
    for variants in [matmul::VARIANTS, attention::VARIANTS, paged::VARIANTS] {
        let log = optimised_log(&variants[0].lowerings()[0], 90, &[]).unwrap();
        let is_clean = log.contains(" 0 bytes spill stores") && !log.contains("C75");
        assert!(is_clean, "{}: {log}", variants[0].kernel());
    }
}

on_every_device! {
    fn a_slice_clips_every_piece(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([60, 144], 1), Matrix::random([144, 168], 2));
        for (storage, end) in [(Rows, 100), (Rows, 137), (Columns, 144)] {
            let expected = a.times(&b.map(|k, _, value| if k < end { value } else { 0.0 }));
            let (a, b) = (a.on(device, Rows)?, b.on(device, storage)?);
            let mut out = Stored::blank(device, [60, 168], Rows)?;
            matmul(a.view(), b.view(), out.view_mut(), end as u32).launch(device, (1,))?;
            out.assert_is(&expected, (storage, end));
        }
        Ok(())
    }

    /// Some rows have a maximum large enough for the rare path, and some do not.
    fn attention_weighs_every_piece(device: &Device) -> Result<(), Error> {
        let [q, k, v] = [(128, 1), (352, 2), (352, 3)].map(|(rows, seed)| Matrix::random([rows, 96], seed));
        let q = q.map(|i, _, value| if i % 64 < 24 { value } else { value / 16.0 });
        let weights = q.times(&k.t()).map(|_, _, score| score.exp());
        let (sums, totals) = (weights.times(&v), weights.times(&Matrix::full([352, 1], 1.0)));
        let (q, k, v) = (q.on(device, Rows)?, k.on(device, Rows)?, v.on(device, Rows)?);
        let mut out = device.zeros(128 * 96)?;
        attention(q.view(), k.view(), v.view(), out.view_mut([128, 96])?).launch(device, (1,))?;
        for (at, got) in out.to_vec()?.into_iter().enumerate() {
            let expected = sums.at(at / 96, at % 96) / totals.at(at / 96, 0);
            assert!((f64::from(got) - expected).abs() < 5e-3, "{got} at {at}, not {expected}");
        }
        Ok(())
    }
}
