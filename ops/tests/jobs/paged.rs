use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

const PAGE: usize = 4;
const PAGES: [[u32; 3]; 4] = [[5, 0, 3], [99; 3], [1, 99, 99], [2, 4, 99]];
/// With three new tokens: across two pages, idle, one token before the start, and within a page.
const LENGTHS: [u32; 4] = [10, 0, 2, 8];
const EPSILON: f32 = 0.25;

fn check<T: ModelFloat>(
    device: &Device,
    [heads, key_heads, pairs]: [usize; 3],
    is_normed: bool,
    size: f64,
) -> Result {
    let (dice, features, tokens) = (&mut Dice(21), 2 * pairs, 3);
    let shape = [LENGTHS.len(), tokens, heads + 2 * key_heads, features];
    let mut qkv = Array::<T, 4>::random(device, shape, dice, size)?;
    let mut half = || {
        Array::<T, 4>::stored(device, [6, PAGE, key_heads, features], [0, 2, 1, 3], |_| {
            dice.value()
        })
    };
    let (mut keys, mut values) = (half()?, half()?);
    let mut weight = || Array::<T, 1>::random(device, [features], dice, 1.0);
    let weights = [weight()?, weight()?];
    let angle = |[position, pair]: [usize; 2]| position as f64 / (1.0 + pair as f64);
    let cos = Array::<f32, 2>::new(device, [10, pairs], |at| angle(at).cos())?;
    let sin = Array::<f32, 2>::new(device, [10, pairs], |at| angle(at).sin())?;

    let (mut turned, mut cached) =
        (qkv.values.clone(), [keys.values.clone(), values.values.clone()]);
    for ([sequence, token, head], x) in
        indices([shape[0], tokens, shape[2]]).zip(turned.chunks_mut(features))
    {
        let Some(position) = (LENGTHS[sequence] as usize + token).checked_sub(tokens) else {
            continue;
        };
        if head < heads + key_heads {
            if is_normed {
                let mean_square = x.iter().map(|x| x * x).sum::<f64>() / features as f64;
                for (x, weight) in x.iter_mut().zip(&weights[usize::from(head >= heads)].values) {
                    *x *= weight / (mean_square + f64::from(EPSILON)).sqrt();
                }
            }
            for pair in 0..pairs {
                let (a, b, (sin, cos)) =
                    (x[pair], x[pair + pairs], angle([position, pair]).sin_cos());
                (x[pair], x[pair + pairs]) = (a * cos - b * sin, b * cos + a * sin);
            }
        }
        if let Some(head) = head.checked_sub(heads) {
            let slot = PAGES[sequence][position / PAGE] as usize * PAGE + position % PAGE;
            cached[head / key_heads][(slot * key_heads + head % key_heads) * features..]
                [..features]
                .copy_from_slice(x);
        }
    }

    let (pages, lengths) = (device.upload(PAGES.as_flattened())?, device.upload(&LENGTHS)?);
    let cache = PagedCache {
        keys: keys.view_mut(),
        values: values.view_mut(),
        pages: pages.view([4, 3])?,
        lengths: lengths.as_view(),
    };
    let norms = HeadNorms { query: weights[0].view(), key: weights[1].view(), epsilon: EPSILON };
    let rotary = Rotary { cos: cos.view(), sin: sin.view(), interleaved: false };
    rope_and_cache(device, qkv.view_mut(), is_normed.then_some(norms), rotary, cache)?;
    qkv.expect(&turned, roundings::<T>(1.0), ("qkv", shape))?;
    keys.expect(&cached[0], roundings::<T>(1.0), ("keys", shape))?;
    values.expect(&cached[1], 0.0, ("values", shape))
}

tile_kernel_tests::on_every_device! {
    fn heads_are_normed_turned_and_cached(device: &Device) -> Result {
        let all = [[16, 8, 64], [9, 3, 32], [2, 1, 12], [10, 10, 40], [1, 1, 128], [0, 2, 1]];
        check_all(cases(device, 2, all.into_iter().enumerate()), |device, &(number, sizes)| {
            with_type!(number, check(device, sizes, number % 2 == 0, 1.0))
        })
    }

    fn heads_whose_squares_overflow_are_normed(device: &Device) -> Result {
        check::<bf16>(device, [16, 8, 64], true, 1e30)
    }

    fn lengths_advance_unless_idle(device: &Device) -> Result {
        let before = Vec::from_iter((0..300).map(|row| row % 7 * 1000));
        let mut lengths = device.upload(&before)?;
        advance_lengths(device, &mut lengths)?;
        assert_eq!(lengths.to_vec()?, Vec::from_iter(before.iter().map(|&n| if n == 0 { 0 } else { n + 1 })));
        Ok(())
    }
}

#[test]
fn bad_arguments_and_tables_are_refused() -> Result {
    let device = &Device::cpu();
    let run = |heads: usize, pairs: usize, page: u32, length: u32| {
        let [mut keys, mut values] = [device.zeros::<f32>(8)?, device.zeros(8)?];
        let (pages, lengths) = (device.upload(&[page])?, device.upload(&[length])?);
        let cache = PagedCache {
            keys: keys.view_mut([1, 2, 1, 4])?,
            values: values.view_mut([1, 2, 1, 4])?,
            pages: pages.view([1, 1])?,
            lengths: lengths.as_view(),
        };
        let (table, mut qkv) = (device.zeros(3 * pairs)?, device.zeros(heads * 4)?);
        let rotary = Rotary {
            cos: table.view([3, pairs])?,
            sin: table.view([3, pairs])?,
            interleaved: false,
        };
        rope_and_cache(device, qkv.view_mut([1, 1, heads, 4])?, None, rotary, cache)
    };
    run(3, 2, 0, 2)?;
    assert_refused(run(1, 2, 0, 2), "which has 1 in all");
    assert_refused(run(3, 1, 0, 2), "use `rope`");
    assert_faults(device, run(3, 2, 1, 2), "past the end of the cache");
    assert_faults(device, run(3, 2, 0, 3), "more than its pages hold");
    assert_faults(device, run(3, 2, 0, 4), "past the rotary tables");
    Ok(())
}
