use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

/// The probability of each token.
fn distribution(logits: &[f64], Sampling { temperature, top_k, top_p }: Sampling) -> Vec<f64> {
    let mut order: Vec<_> = (0..logits.len()).filter(|&token| !logits[token].is_nan()).collect();
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
    order.truncate(if temperature == 0.0 { 1 } else { top_k.unwrap_or(usize::MAX) });
    let peak = logits[order[0]];
    let weight = |token: usize| {
        if logits[token] == peak {
            1.0
        } else {
            ((logits[token] - peak) / f64::from(temperature)).exp()
        }
    };
    let (wanted, mut total) =
        (f64::from(top_p) * order.iter().map(|&token| weight(token)).sum::<f64>(), 0.0);
    let mut weights = vec![0.0; logits.len()];
    for token in order {
        if total == 0.0 || total < wanted || top_p == 1.0 {
            weights[token] = weight(token);
            total += weights[token];
        }
    }
    weights.iter().map(|weight| weight / total).collect()
}

#[derive(Clone, Copy, Debug)]
struct Case {
    element: usize,
    vocabulary: usize,
    /// The first of the tokens that have a chance, and how far apart they are.
    live: [usize; 2],
    deviation: f64,
    options: Sampling,
}

/// Draws for many rows of the same logits. None may be outside the cut, and the counts must fit the
/// distribution, both in the order of the positions and in that of the logits.
fn check<T: ModelFloat>(device: &Device, case: &Case) -> Result {
    let (Case { vocabulary, live: [first, step], deviation, options, .. }, mut dice) =
        (*case, Dice(11));
    let is_slow = options.top_k.is_some_and(|k| k > 1) || options.top_p < 1.0;
    let draws = match device.stream() {
        Some(_) => 2000,
        None if is_emulator(device) => 6,
        None => (if is_slow { 24 } else { 300 } * 4096 / vocabulary.max(4096)).max(2),
    };
    // Quarters, so that many tie.
    let logit = |[token]: [usize; 1]| match (token % step == first, token % 3) {
        (true, _) => (dice.value() * deviation * 4.0).round() / 4.0,
        (false, 0) => f64::NAN,
        (false, _) => f64::NEG_INFINITY,
    };
    let logits = Array::<T, 1>::new(device, [vocabulary], logit)?;
    let (mut tokens, mut seeds) =
        (device.zeros(draws)?, device.upload(&(0..draws as u64).collect::<Vec<_>>())?);
    sample(
        device,
        logits.view().strided([draws, vocabulary], [0, 1])?,
        &mut tokens,
        &mut seeds,
        options,
    )?;

    let (expected, mut shares) = (distribution(&logits.values, options), vec![0.0; vocabulary]);
    for token in tokens.to_vec()? {
        assert!(expected[token as usize] > 0.0, "{case:?} drew {token}");
        shares[token as usize] += 1.0 / draws as f64;
    }
    let mut order: Vec<_> = (0..vocabulary).collect();
    for _ in 0..2 {
        let gaps = order.iter().scan(0.0, |gap, &token| {
            *gap += shares[token] - expected[token];
            Some(f64::abs(*gap))
        });
        // Kolmogorov and Smirnov's bound, which a right sampler passes 999 times in 1,000.
        let gap = gaps.fold(0.0, f64::max);
        assert!(gap < 1.95 / (draws as f64).sqrt(), "{case:?} is off by {gap} in {draws} draws");
        order.sort_by(|&a, &b| expected[b].total_cmp(&expected[a]));
    }
    Ok(())
}

fn options(temperature: f32, top_k: Option<usize>, top_p: f32) -> Sampling {
    Sampling { temperature, top_k, top_p }
}

tile_kernel_tests::on_every_device! {
    fn draws_follow_the_distribution(device: &Device) -> Result {
        let case = |element, vocabulary, live, deviation, options| Case { element, vocabulary, live, deviation, options };
        let all = [
            case(0, 5000, [3, 7], 1.0, options(1.0, Some(300), 0.8)),
            case(0, 9000, [1, 50], 2.0, options(0.7, None, 1.0)),
            case(1, 300, [0, 1], 2.0, options(0.8, Some(5), 1.0)),
            case(2, 5000, [0, 2], 3.0, options(0.5, None, 0.9)),
            case(1, 4000, [0, 1], 0.5, options(1.0, None, 0.3)),
            case(2, 1000, [0, 1], 0.0, options(2.0, Some(100), 1.0)),
            case(0, 4097, [4096, 4097], 1.0, options(1.0, Some(40), 0.0)),
            case(2, 300, [0, 1], 1e37, options(1e-40, Some(64), 0.99)),
            case(0, 256_000, [0, 1], 2.0, options(0.0, None, 1.0)),
            case(0, 256_000, [5, 9], 3.0, options(0.6, Some(50), 0.9)),
            case(2, 256_000, [0, 1], 1.0, options(1.0, None, 1.0)),
            case(1, 1, [0, 1], 1.0, options(1.0, Some(7), 0.5)),
        ];
        check_all(cases(device, 2, all), |device, case| with_type!(case.element, check(device, case)))
    }

    fn infinities_win_and_nan_never_does(device: &Device) -> Result {
        let logit = |[row, token]: [usize; 2]| match (row, token) {
            (0, 4500) => f64::INFINITY,
            (0, _) => 1e38,
            (1, 4097) => f64::NEG_INFINITY,
            _ => f64::NAN,
        };
        let logits = Array::<bf16, 2>::new(device, [3, 5000], logit)?;
        for options in [options(0.0, None, 1.0), options(1.0, None, 1.0), options(1.0, Some(9), 0.5)] {
            let (mut tokens, mut seeds) = (device.upload(&[7; 3])?, device.zeros(3)?);
            sample(device, logits.view(), &mut tokens, &mut seeds, options)?;
            assert_eq!(tokens.to_vec()?, [4500, 4097, 0], "{options:?}");
        }
        Ok(())
    }

    fn a_graph_does_not_repeat_itself(device: &Device) -> Result {
        let (x, mut seeds) = (device.upload(&[bf16::ONE; 5001])?, device.upload(&[1, 1])?);
        let (mut token, mut out, mut dx) = (device.zeros(1)?, device.zeros(5001)?, device.zeros(5001)?);
        let graph = device.capture(|device| {
            sample(device, x.view([1, 5001])?, &mut token, seeds.slice_mut(..1)?, Sampling::default())?;
            dropout(device, &x, &mut out, 0.75, seeds.slice_mut(1..)?)?;
            dropout_backward(device, &x, &mut dx, 0.75, seeds.slice(1..)?)
        })?;
        let mut runs = Vec::new();
        for again in [false, false, true] {
            if again {
                seeds.copy_from_slice(&[1, 1])?;
            }
            graph.launch()?;
            let kept: Vec<_> = out.to_vec()?.iter().map(|x| x.to_f32() / 4.0).collect();
            assert!(kept.iter().all(|x| [0.0, 1.0].contains(x)) && out.to_vec()? == dx.to_vec()?);
            assert!((kept.iter().sum::<f32>() - 1250.0).abs() < 120.0);
            runs.push((token.to_vec()?, kept));
        }
        assert!(runs[0] == runs[2] && runs[0].0 != runs[1].0 && runs[0].1 != runs[1].1);

        for (probability, expected) in [(0.0, bf16::ONE), (1.0, bf16::ZERO)] {
            dropout(device, &x, &mut out, probability, seeds.slice_mut(1..)?)?;
            assert_eq!(out.to_vec()?, [expected; 5001]);
        }
        Ok(())
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let device = Device::cpu();
    let (x, mut token, mut seed) = (device.zeros::<f32>(2)?, device.zeros(1)?, device.zeros(1)?);
    let mut call = |shape, options| {
        sample(&device, x.view_strided(shape, [0, 0])?, &mut token, &mut seed, options)
    };
    assert_refused(call([2, 1], Sampling::default()), "[2] for `tokens`");
    assert_refused(call([1, 0], Sampling::default()), "rows of 1 to");
    assert_refused(call([1, (1 << 21) + 1], Sampling::default()), "rows of 1 to 2097152");
    assert_refused(call([1, 2], options(-1.0, None, 1.0)), "`temperature`");
    assert_refused(call([1, 2], options(1.0, Some(0), 1.0)), "`top_k`");
    assert_refused(call([1, 2], options(1.0, None, f32::NAN)), "`top_p`");
    assert_refused(dropout(&device, &x, &mut device.zeros(2)?, 1.5, &mut seed), "from 0 to 1");
    assert_eq!(seed.to_vec()?, [0]);
    Ok(())
}
