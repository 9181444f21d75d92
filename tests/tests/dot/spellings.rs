//! One kernel, spelled in several ways. All must get one schedule.

use tile_kernel::Variant;
use tile_kernel::prelude::*;
use tile_kernel_tests::emulator::optimised_log;

/// The softmax's step and the second product, after `scores`.
#[tile_fn]
fn step(
    scores: Tile<f32>,
    values: Tile<f16>,
    peak: Tile<f32>,
    acc: Tile<f32>,
) -> (Tile<f32>, Tile<f32>) {
    let raised = peak.max(scores.max_axis(1));
    let weights = (scores - raised.insert_axis(1)).exp().cast::<f16>();
    (raised, acc * (peak - raised).exp().insert_axis(1) + dot(weights, values))
}

/// Declares a kernel whose loop carries `peak` and `acc`.
macro_rules! attention {
    ($name:ident, |$query:ident, $k:ident, $v:ident, $peak:ident, $acc:ident| $($body:tt)*) => {
        #[tile_kernel(warps = 8, stages = 2, fast_math, min_arch = 90)]
        fn $name(q: &Tensor<f16, 2>, $k: &Tensor<f16, 2>, $v: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
            let $query = q.tile([program_id(0) * 128, 0], [128, 128]).load();
            let (mut $peak, mut $acc) = (full([128], f32::MIN), zeros::<f32>([128, 128]));
            $($body)*
            out.tile([program_id(0) * 128, 0], [128, 128]).store($acc);
        }
    };
}

attention! { plain, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        let raised = peak.max(scores.max_axis(1));
        let weights = (scores - raised.insert_axis(1)).exp();
        acc *= (peak - raised).exp().insert_axis(1);
        acc += dot(weights.cast::<f16>(), v.tile([at, 0], [64, 128]).load());
        peak = raised;
    }
}

attention! { values_first, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let values = v.tile([at, 0], [64, 128]).load();
        let keys = k.tile([at, 0], [64, 128]).load();
        let scores = dot(query, keys.t());
        let (before, raised) = (peak, peak.max(scores.max_axis(1)));
        peak = raised;
        let decayed = acc * (before - raised).exp().insert_axis(1);
        acc = dot((scores - raised.insert_axis(1)).exp().cast::<f16>(), values) + decayed;
    }
}

attention! { by_a_helper, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { after_a_return, |query, k, v, peak, acc|
    if k.dim(0) == 0 {
        return;
    }
    for at in (0..k.dim(0)).step_by(64) {
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { in_an_else, |query, k, v, peak, acc|
    if k.dim(0) == 0 {
        return;
    } else {
        for at in (0..k.dim(0)).step_by(64) {
            let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
            (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
        }
    }
}

attention! { narrow_indices, |query, k, v, peak, acc|
    for block in 0..(k.dim(0) as i32 + 63) / 64 {
        let at = (block * 64) as usize;
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { by_while, |query, k, v, peak, acc|
    let mut at = 0;
    while at < k.dim(0) {
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
        at += 64;
    }
}

attention! { by_a_narrow_while, |query, k, v, peak, acc|
    let mut at = 0i16;
    while at <= k.dim(0) as i8 as i16 {
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
        at += 64;
    }
}

attention! { with_a_break, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        if at > program_id(0) * 128 {
            break;
        }
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { under_an_if, |query, k, v, peak, acc|
    for block in 0..k.dim(0).div_ceil(64) {
        if block * 64 + 1024 > program_id(0) * 128 {
            let scores = dot(query, k.tile([block * 64, 0], [64, 128]).load().t());
            (peak, acc) = step(scores, v.tile([block * 64, 0], [64, 128]).load(), peak, acc);
        }
    }
}

attention! { with_masks, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let (rows, cols) = ((at + arange(64)).insert_axis(1), arange(128));
        let load = |x: &Tensor<f16, 2>| x.at((rows, cols)).mask((rows < x.dim(0)) & (cols < x.dim(1))).load();
        (peak, acc) = step(dot(query, load(k).t()), load(v), peak, acc);
    }
}

attention! { with_a_bias, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let bias = v.tile([0, at], [1, 64]).load().cast::<f32>();
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t()) + bias;
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { with_a_sentinel, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        if k[[at, 0]].is_nan() {
            break;
        }
        let scores = dot(query, k.tile([at, 0], [64, 128]).load().t());
        (peak, acc) = step(scores, v.tile([at, 0], [64, 128]).load(), peak, acc);
    }
}

attention! { with_scaled_keys, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let load = |x: &Tensor<f16, 2>| x.tile([at, 0], [64, 128]).load() * 0.5;
        (peak, acc) = step(dot(query, load(k).t()), load(v), peak, acc);
    }
}

attention! { by_positions, |query, k, v, peak, acc|
    for at in (0..k.dim(0)).step_by(64) {
        let place = ((at + arange(64)).insert_axis(1), arange(128));
        let scores = dot(query, k.at(place).clip().load().t());
        (peak, acc) = step(scores, v.at(place).clip().load(), peak, acc);
    }
}

/// The asynchronous steps of a kernel's fastest lowering, in the order of its text.
fn schedule(variant: &Variant) -> Vec<&'static str> {
    const STEPS: [&str; 10] = [
        "k_a1_map",
        "v_a2_map",
        "consumer_wait",
        "consumer_release",
        "::shared<",
        "::registers<",
        "wgmma_wait<0>();\n",
        "wgmma_wait<1>();\n",
        "ping_pong_arrive",
        "store_staged",
    ];
    let cuda = variant.cuda();
    let start = cuda.find("programs.take").unwrap_or_else(|| panic!("no producer in\n{cuda}"));
    let mut steps: Vec<_> =
        STEPS.iter().flat_map(|step| cuda[start..].match_indices(step)).collect();
    steps.sort_unstable();
    steps.into_iter().map(|(_, step)| step).collect()
}

#[test]
fn every_spelling_has_the_same_schedule() {
    let expected = schedule(&plain::VARIANTS[0]);
    assert!(expected.contains(&"wgmma_wait<1>();\n") && expected.contains(&"ping_pong_arrive"));
    for variants in [
        values_first::VARIANTS,
        by_a_helper::VARIANTS,
        narrow_indices::VARIANTS,
        by_while::VARIANTS,
        by_a_narrow_while::VARIANTS,
        with_a_break::VARIANTS,
        under_an_if::VARIANTS,
        with_masks::VARIANTS,
        by_positions::VARIANTS,
    ] {
        assert_eq!(schedule(&variants[0]), expected, "{}", variants[0].kernel());
    }
}

#[test]
fn a_loaded_bias_leaves_the_first_product_free_to_start_early() {
    assert!(schedule(&with_a_bias::VARIANTS[0]).contains(&"ping_pong_arrive"));
}

#[test]
fn an_exit_that_keeps_the_products_apart_is_remarked_on() {
    let remarks = with_a_sentinel::VARIANTS[0].lowerings()[0].remarks();
    assert!(remarks.iter().any(|remark| remark.contains("it has an exit")), "{remarks:?}");
}

#[test]
fn computed_keys_serialise_no_product() {
    let log = optimised_log(&with_scaled_keys::VARIANTS[0].lowerings()[0], 90, &[]).unwrap();
    assert!(!log.contains("C75"), "{log}");
}

#[test]
fn an_early_return_only_adds_a_release() {
    let mut steps = schedule(&after_a_return::VARIANTS[0]);
    assert_eq!(steps, schedule(&in_an_else::VARIANTS[0]));
    let first_product = steps.iter().position(|&step| step == "::shared<").unwrap();
    let release = steps[..first_product].iter().position(|&step| step == "consumer_release");
    release.map(|position| steps.remove(position));
    assert_eq!(steps, schedule(&plain::VARIANTS[0]));
}
