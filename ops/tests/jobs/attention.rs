use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Full,
    Padded,
    Packed,
    Paged(usize),
}
use Layout::*;

#[derive(Clone, Debug)]
struct Case {
    element: usize,
    /// The queries and the keys of each sequence.
    lengths: Vec<[usize; 2]>,
    layouts: [Layout; 2],
    heads: [usize; 2],
    features: usize,
    causal: bool,
    window: Option<usize>,
    soft_cap: Option<f32>,
    scale: Option<f32>,
    deterministic: bool,
    /// Heads are outside positions in memory.
    by_heads: bool,
}

fn case(layouts: [Layout; 2], features: usize, lengths: &[[usize; 2]]) -> Case {
    Case {
        element: 0,
        lengths: lengths.to_vec(),
        layouts,
        heads: [2, 1],
        features,
        causal: true,
        window: None,
        soft_cap: None,
        scale: None,
        deterministic: false,
        by_heads: false,
    }
}

/// The sequences of the queries or of the keys, placed in a tensor.
struct Placed {
    layout: Layout,
    /// The batch and the positions.
    sides: [usize; 2],
    /// Where each token of each sequence is.
    tokens: Vec<Vec<[usize; 2]>>,
    numbers: Buffer<u32>,
    pages: Buffer<u32>,
}

impl Placed {
    fn new(device: &Device, layout: Layout, lengths: Vec<usize>) -> Result<Self> {
        let (count, longest) = (lengths.len(), lengths.iter().copied().max().unwrap_or(0));
        let start = |sequence: usize| lengths[..sequence].iter().sum::<usize>();
        let most_pages = if let Paged(len) = layout { longest.div_ceil(len) + 1 } else { 0 };
        let page = |sequence: usize, number: usize| (most_pages - 1 - number) * count + sequence;
        let place = |sequence: usize, token: usize| match layout {
            Full | Padded => [sequence, token],
            Packed => [0, start(sequence) + token],
            Paged(len) => [page(sequence, token / len), token % len],
        };
        let (sides, numbers) = match layout {
            Full => ([count, longest], vec![]),
            Padded => ([count, longest + 3], lengths.clone()),
            Packed => ([1, start(count)], (0..=count).map(start).collect()),
            Paged(len) => ([count * most_pages, len], lengths.clone()),
        };
        // What follows a sequence's pages is no page at all.
        let listed = |[s, number]: [usize; 2]| match number * sides[1] < lengths[s] {
            true => page(s, number) as u32,
            false => u32::MAX,
        };
        Ok(Self {
            layout,
            sides,
            tokens: (0..count)
                .map(|s| (0..lengths[s]).map(|token| place(s, token)).collect())
                .collect(),
            numbers: device.upload(&numbers.iter().map(|&n| n as u32).collect::<Vec<_>>())?,
            pages: device.upload(&indices([count, most_pages]).map(listed).collect::<Vec<_>>())?,
        })
    }

    fn sequences(&self) -> Sequences<'_> {
        let (numbers, count) = (self.numbers.as_view(), self.tokens.len());
        match self.layout {
            Full => Sequences::Full,
            Padded => Sequences::Padded { lengths: numbers },
            Packed => Sequences::Packed {
                offsets: numbers,
                longest: self.tokens.iter().map(Vec::len).max().unwrap_or(0),
            },
            Paged(_) => Sequences::Paged {
                pages: self.pages.view([count, self.pages.len() / count]).unwrap(),
                lengths: numbers,
            },
        }
    }

    /// Random where there is a token, if there are `dice`, and NaN elsewhere.
    fn array<T: Element>(
        &self,
        device: &Device,
        case: &Case,
        heads: usize,
        mut dice: Option<&mut Dice>,
    ) -> Result<Array<T, 4>> {
        let tokens: std::collections::HashSet<_> = self.tokens.iter().flatten().collect();
        let order = if case.by_heads { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
        Array::stored(
            device,
            [self.sides[0], self.sides[1], heads, case.features],
            order,
            |[b, p, ..]| {
                dice.as_mut()
                    .filter(|_| tokens.contains(&[b, p]))
                    .map_or(f64::NAN, |dice| dice.value())
            },
        )
    }
}

/// The result, the log-sum-exp and the three gradients.
fn reference<T: Element>(
    case: &Case,
    [own, keys]: [&Placed; 2],
    [q, k, v, d_out]: [&Array<T, 4>; 4],
) -> [Vec<f64>; 5] {
    let ([heads, key_heads], features) = (case.heads, case.features);
    let scale = case.scale.map_or((features as f64).sqrt().recip(), f64::from);
    let [mut out, mut dq, mut dk, mut dv] = [q, q, k, k].map(|like| vec![0.0; like.values.len()]);
    let mut logs = vec![f64::NEG_INFINITY; q.values.len() / features];
    let run = |shape: [usize; 4], [b, p]: [usize; 2], head: usize| {
        let start = ((b * shape[1] + p) * shape[2] + head) * features;
        start..start + features
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let add = |to: &mut [f64], factor: f64, from: &[f64]| {
        to.iter_mut().zip(from).for_each(|(to, x)| *to += factor * x)
    };
    for (queries, keys) in own.tokens.iter().zip(&keys.tokens) {
        for [i, head] in indices([queries.len(), heads]) {
            let (row, position) =
                (run(q.shape, queries[i], head), (i + keys.len()) as i64 - queries.len() as i64);
            let sees = |j: &usize| {
                let ahead = *j as i64 - position;
                (!case.causal || ahead <= 0)
                    && case.window.is_none_or(|w| (ahead.unsigned_abs() as usize) < w)
            };
            let seen: Vec<_> = (0..keys.len())
                .filter(sees)
                .map(|j| run(k.shape, keys[j], head / (heads / key_heads)))
                .collect();
            let score = |key: &std::ops::Range<usize>| {
                let s = scale * dot(&q.values[row.clone()], &k.values[key.clone()]);
                case.soft_cap
                    .map(f64::from)
                    .map_or((s, 1.0), |cap| (cap * (s / cap).tanh(), (s / cap).cosh().powi(-2)))
            };
            let scores: Vec<_> = seen.iter().map(score).collect();
            let peak = scores.iter().map(|s| s.0).fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = scores.iter().map(|s| (s.0 - peak).exp()).sum();
            logs[(queries[i][0] * heads + head) * q.shape[1] + queries[i][1]] = peak + total.ln();
            for (key, (s, _)) in seen.iter().zip(&scores) {
                add(&mut out[row.clone()], (s - peak).exp() / total, &v.values[key.clone()]);
            }
            let grad = &d_out.values[row.clone()];
            let delta = dot(grad, &out[row.clone()]);
            for (key, (s, slope)) in seen.into_iter().zip(scores) {
                let p = (s - peak).exp() / total;
                let ds = p * (dot(grad, &v.values[key.clone()]) - delta) * slope * scale;
                add(&mut dq[row.clone()], ds, &k.values[key.clone()]);
                add(&mut dk[key.clone()], ds, &q.values[row.clone()]);
                add(&mut dv[key], p, grad);
            }
        }
    }
    [out, logs, dq, dk, dv]
}

fn check<T: ModelFloat>(device: &Device, case: &Case, has_backward: bool) -> Result {
    let [own, keys] = [0, 1].map(|side| {
        Placed::new(device, case.layouts[side], case.lengths.iter().map(|l| l[side]).collect())
    });
    let (own, keys, mut dice, [heads, key_heads]) = (own?, keys?, Dice(1), case.heads);
    let [q, d_out] =
        [(); 2].map(|()| own.array::<T>(device, case, heads, Some(&mut dice)).unwrap());
    let [k, v] =
        [(); 2].map(|()| keys.array::<T>(device, case, key_heads, Some(&mut dice)).unwrap());
    let [expected_out, expected_logs, gradients @ ..] =
        reference(case, [&own, &keys], [&q, &k, &v, &d_out]);
    let Case { causal, window, soft_cap, scale, deterministic, .. } = *case;
    let (queries, key_layout) = (own.sequences(), keys.sequences());
    let options = AttentionOptions {
        scale,
        causal,
        window,
        soft_cap,
        queries,
        keys: key_layout,
        deterministic,
    };

    let mut out = own.array::<T>(device, case, heads, None)?;
    let mut logs = Array::<f32, 3>::blank(device, [own.sides[0], heads, own.sides[1]])?;
    attention_with_log_sum_exp(
        device,
        q.view(),
        k.view(),
        v.view(),
        out.view_mut(),
        logs.view_mut(),
        options,
    )?;
    out.expect(&expected_out, roundings::<T>(3.0), case)?;
    logs.expect_beside(&expected_logs, if soft_cap.is_some() { 1e-3 } else { 1e-5 }, 1.0, case)?;
    if !has_backward {
        return Ok(());
    }

    let attended = Attended {
        q: q.view(),
        k: k.view(),
        v: v.view(),
        out: out.view(),
        log_sum_exp: logs.view(),
    };
    let blank = |placed: &Placed, heads| placed.array::<T>(device, case, heads, None).unwrap();
    let mut found = [blank(&own, heads), blank(&keys, key_heads), blank(&keys, key_heads)];
    attention_backward(
        device,
        attended,
        d_out.view(),
        found.each_mut().map(Array::view_mut),
        options,
    )?;
    for ((found, expected), name) in found.iter().zip(gradients).zip(["dq", "dk", "dv"]) {
        // The result's rounding reaches them through the difference of two sums over the features.
        found.expect_beside(&expected, roundings::<T>(4.0), 0.5, (name, case))?;
    }
    if deterministic {
        let first = found.each_ref().map(|x| x.read().unwrap());
        attention_backward(
            device,
            attended,
            d_out.view(),
            found.each_mut().map(Array::view_mut),
            options,
        )?;
        assert!(first == found.each_ref().map(|x| x.read().unwrap()), "{case:?}");
    }
    Ok(())
}

fn check_each(device: &Device, emulated: usize, has_backward: bool, all: Vec<Case>) -> Result {
    check_all(cases(device, emulated, all), |device, case| {
        with_type!(case.element, check(device, case, has_backward))
    })
}

const RAGGED: &[[usize; 2]] = &[[70, 150], [1, 1], [0, 9], [40, 33], [5, 0]];
const STEPS: &[[usize; 2]] = &[[1, 300], [1, 1], [1, 0], [1, 65]];

tile_kernel_tests::on_every_device! {
    fn prefill_and_its_gradients(device: &Device) -> Result {
        let (full, packed) = ([Full, Full], [Packed, Packed]);
        check_each(device, 3, true, vec![
            case(full, 128, &[[140, 150]]),
            Case { element: 1, window: Some(37), ..case(packed, 64, RAGGED) },
            Case { soft_cap: Some(2.0), causal: false, ..case([Padded, Padded], 64, RAGGED) },
            Case { causal: false, deterministic: true, heads: [2, 2], by_heads: true, ..case(full, 64, &[[130, 70]; 2]) },
            Case { causal: false, heads: [1, 1], ..case(full, 64, &[[65, 270]]) },
            Case { element: 1, deterministic: true, ..case(full, 128, &[[150, 90]]) },
            Case { heads: [1, 1], ..case(packed, 128, RAGGED) },
            Case { element: 1, heads: [1, 1], ..case(full, 80, &[[66, 131]]) },
            Case { heads: [1, 1], window: Some(50), causal: false, ..case(full, 96, &[[200, 170]]) },
            Case { heads: [1, 1], ..case(full, 256, &[[70, 70]]) },
            Case { element: 1, heads: [1, 1], deterministic: true, ..case(packed, 256, &[[65, 40], [3, 7]]) },
            Case { element: 2, heads: [6, 2], scale: Some(-0.3), ..case(full, 7, &[[67, 35]; 2]) },
            Case { element: 2, soft_cap: Some(1.5), window: Some(20), ..case(packed, 24, RAGGED) },
            Case { element: 2, by_heads: true, ..case([Packed, Padded], 16, RAGGED) },
            Case { element: 2, window: Some(usize::MAX), ..case(packed, 8, RAGGED) },
            case(full, 64, &[[70, 0]]),
            case(full, 64, &[[0, 70]]),
            case(full, 64, &[]),
            case(packed, 64, &[]),
        ])
    }

    fn pages_and_decoding(device: &Device) -> Result {
        let paged = |len| [Packed, Paged(len)];
        check_each(device, 3, false, vec![
            Case { heads: [4, 1], ..case([Full, Paged(16)], 128, &[[1, 300], [1, 70]]) },
            case(paged(16), 128, RAGGED),
            Case { element: 1, heads: [7, 1], window: Some(200), ..case([Full, Full], 64, &[[2, 333]]) },
            Case { heads: [6, 2], ..case(paged(5), 64, STEPS) },
            Case { heads: [3, 1], soft_cap: Some(3.0), ..case(paged(1), 96, RAGGED) },
            Case { element: 1, ..case([Padded, Paged(256)], 80, &[[2, 300], [0, 40]]) },
            Case { heads: [8, 1], ..case([Full, Padded], 256, &[[1, 200], [1, 0]]) },
            Case { window: Some(9), ..case(paged(32), 256, &[[70, 100]]) },
            Case { element: 2, heads: [9, 3], ..case(paged(16), 64, RAGGED) },
            Case { element: 2, causal: false, ..case([Packed, Packed], 32, &[[3, 500], [0, 3]]) },
            Case { heads: [4, 2], ..case(paged(16), 128, &[[20, 1500]]) },
            Case { heads: [32, 8], ..case([Full, Paged(16)], 128, &[[1, 600]]) },
            // Scores so large that each softmax picks one key.
            Case { element: 2, scale: Some(1e30), ..case([Full, Paged(16)], 8, &[[1, 400]]) },
            Case { scale: Some(1e30), ..case([Full, Full], 64, &[[70, 140]]) },
            Case { element: 1, scale: Some(0.0), ..case([Full, Full], 64, &[[70, 140]]) },
        ])
    }

    fn prompts_in_pages(device: &Device) -> Result {
        let alike = [[140, 200], [140, 0], [140, 141]];
        check_each(device, 3, false, vec![
            Case { heads: [1, 1], ..case([Packed, Paged(16)], 128, RAGGED) },
            Case { element: 1, heads: [2, 1], window: Some(50), ..case([Full, Paged(24)], 64, &alike) },
            Case { heads: [2, 2], soft_cap: Some(3.0), ..case([Packed, Paged(1)], 96, RAGGED) },
            Case { heads: [4, 2], causal: false, ..case([Packed, Paged(64)], 128, &[[300, 300], [260, 400]]) },
            Case { heads: [1, 1], ..case([Full, Paged(256)], 256, &[[70, 300]]) },
            Case { element: 2, heads: [6, 2], by_heads: true, ..case([Full, Paged(7)], 24, &[[65, 70]]) },
            Case { by_heads: true, ..case([Full, Paged(16)], 64, &alike) },
        ])
    }

    fn a_page_past_the_cache_is_a_fault_unless_no_query_sees_it(device: &Device) -> Result {
        let (cache, lengths) = (Array::<bf16, 4>::new(device, [2, 256, 1, 64], |_| 1.0)?, device.upload(&[768])?);
        for queries in [1, 64] {
            let q = Array::<bf16, 4>::new(device, [1, queries, 2, 64], |_| 0.0)?;
            for (listed, window) in [([0, 1, 2], None), ([2, 0, 1], None), ([2, 0, 1], Some(300))] {
                let (pages, mut out) = (device.upload(&listed)?, Array::blank(device, q.shape)?);
                let keys = Sequences::Paged { pages: pages.view([1, 3])?, lengths: lengths.as_view() };
                let options = AttentionOptions { keys, window, ..Default::default() };
                let outcome = attention(device, q.view(), cache.view(), cache.view(), out.view_mut(), options);
                if window.is_some() {
                    outcome?;
                    out.expect(&vec![1.0; q.values.len()], 1e-2, queries)?;
                } else {
                    assert_faults(device, outcome, "past the end of the cache");
                }
            }
        }
        Ok(())
    }

    fn a_graph_follows_the_lengths(device: &Device) -> Result {
        let (q, k) = (device.zeros::<f32>(8)?, device.zeros::<f32>(8 * 512)?);
        let v = Array::<f32, 4>::new(device, [1, 512, 1, 8], |[_, position, ..]| position as f64)?;
        let (mut lengths, mut out) = (device.upload(&[1])?, Array::blank(device, [1, 1, 1, 8])?);
        let mut step = |device: &Device| {
            let options = AttentionOptions { keys: Sequences::Padded { lengths: lengths.as_view() }, ..Default::default() };
            attention(device, q.view([1, 1, 1, 8])?, k.view(v.shape)?, v.view(), out.view_mut(), options)
        };
        step(device)?;
        let graph = device.capture(step)?;
        for length in [501, 3, 0] {
            lengths.copy_from_slice(&[length])?;
            graph.launch()?;
            out.expect(&[f64::from(length.max(1) - 1) / 2.0; 8], 1e-5, length)?;
        }
        lengths.copy_from_slice(&[513])?;
        assert_faults(device, graph.launch(), "more than its tensor");
        Ok(())
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let device = Device::cpu();
    let (memory, numbers) = (device.zeros::<f32>(4096)?, device.upload(&[0, 3, 4])?);
    let call = |[q, k, out]: [[usize; 4]; 3], options| {
        let view = |shape| memory.view_strided(shape, [0; 4]).unwrap();
        let mut out = Array::<f32, 4>::blank(&device, out)?;
        let outcome = attention(&device, view(q), view(k), view(k), out.view_mut(), options);
        let is_refused = outcome.as_ref().is_err_and(|error| error.location().is_none());
        assert!(!is_refused || out.read()?.iter().all(|x| x.is_nan()));
        outcome
    };
    let (shape, plain) = ([1, 4, 6, 8], AttentionOptions::default());
    assert_refused(call([shape, [1, 4, 4, 8], shape], plain), "divides the 6 query heads");
    assert_refused(call([shape, [1, 4, 0, 8], shape], plain), "divides the 6 query heads");
    assert_refused(call([shape, [1, 4, 6, 9], shape], plain), "[1, 4, 6, 8] for `k`");
    assert_refused(call([shape, [2, 4, 6, 8], shape], plain), "as many sequences");
    assert_refused(call([shape, shape, [1, 5, 6, 8]], plain), "for `out`");
    assert_refused(call([[1, 1, 1, 257]; 3], plain), "1 to 256 features");
    assert_refused(call([shape, [1, 1 << 29, 6, 8], shape], plain), "at most 536870911 positions");
    let refuses = |options, phrase| assert_refused(call([shape; 3], options), phrase);
    refuses(AttentionOptions { window: Some(0), ..plain }, "`window` of at least 1");
    refuses(AttentionOptions { soft_cap: Some(0.0), ..plain }, "`soft_cap`");
    refuses(AttentionOptions { scale: Some(f32::NAN), ..plain }, "finite `scale`");
    let (lengths, pages) = (numbers.as_view(), numbers.view([3, 1])?);
    refuses(AttentionOptions { keys: Sequences::Padded { lengths }, ..plain }, "[1] for `lengths`");
    refuses(
        AttentionOptions { queries: Sequences::Paged { pages, lengths }, ..plain },
        "only keys and values",
    );

    let short = Sequences::Packed { offsets: lengths, longest: 2 };
    assert_faults(
        &device,
        call([shape; 3], AttentionOptions { queries: short, keys: short, ..plain }),
        "`longest`",
    );
    Ok(())
}

#[test]
fn a_gradient_of_huge_scores_is_a_fault() {
    let huge = Case { scale: Some(1e6), ..case([Full, Full], 8, &[[4, 4]]) };
    assert_faults(
        &Device::cpu(),
        check::<f32>(&Device::cpu(), &huge, true),
        "too coarse for a gradient",
    );
}
