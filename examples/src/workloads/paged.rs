//! Attention of one token a sequence to a paged cache.

use std::iter::zip;

use rayon::prelude::*;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work, normal_sample, shuffled};

const PAGE: usize = 16;
const SAMPLED_ROWS: usize = 64;

/// `batch` lengths spread over `0..=longest`: the first is `longest`, and every eighth is 0.
pub fn ragged_lengths(batch: usize, longest: usize) -> Vec<usize> {
    let length = |i: usize| if i % 8 == 7 { 0 } else { longest - i * 1237 % longest };
    (0..batch).map(length).collect()
}

/// [`kernels::paged_attention()`] in `splits` parts, and [`kernels::merge_attention()`].
///
/// Pages lie in random order. What no sequence uses is NaN in the cache, and no page in the table.
pub fn paged_attention(
    judge: &dyn Judge,
    lengths: &[usize],
    [heads, key_heads]: [usize; 2],
    features: usize,
    splits: usize,
) -> Outcome {
    let (device, batch, group) = (judge.device(), lengths.len(), heads / key_heads);
    let width = lengths.iter().max().map_or(0, |longest| longest.div_ceil(PAGE));
    let page_count = lengths.iter().map(|len| len.div_ceil(PAGE)).sum();
    let (mut table, mut filled) = (vec![u32::MAX; batch * width], vec![0; page_count]);
    let owners = (0..batch).flat_map(|s| (0..lengths[s].div_ceil(PAGE)).map(move |nth| (s, nth)));
    for ((sequence, nth), page) in zip(owners, shuffled(page_count, 4)) {
        table[sequence * width + nth] = page as u32;
        filled[page] = lengths[sequence] - nth * PAGE;
    }
    let token_len = key_heads * features;
    let cached = |seed, i: usize| {
        let is_used = i / token_len % PAGE < filled[i / token_len / PAGE];
        if is_used { normal_sample(seed, i).cast::<bf16>() } else { bf16::NAN }
    };
    let all = || (0..page_count * PAGE * token_len).into_par_iter();
    let [keys, values] = [2, 3].map(|seed| all().map(|i| cached(seed, i)).collect::<Vec<_>>());
    let (queries, scale) = (batch * heads, (features as f32).rsqrt());
    let q = Input::<bf16>::normal(device, queries * features, 1)?;

    let expected = Expected::rows(features, |query, wanted| {
        let (sequence, mut total) = (query / heads, f64::MIN_POSITIVE);
        for token in 0..lengths[sequence] {
            let slot = table[sequence * width + token / PAGE] as usize * PAGE + token % PAGE;
            let first = slot * token_len + query % heads / group * features;
            let products = zip(q.row(query, features), &keys[first..]).map(|(q, k)| q * k.to_f64());
            let weight = (products.sum::<f64>() * f64::from(scale)).exp();
            total += weight;
            zip(&mut *wanted, &values[first..]).for_each(|(want, v)| *want += weight * v.to_f64());
        }
        wanted.iter_mut().for_each(|want| *want /= total);
    });

    let work = Work::Bytes(2 * lengths.iter().sum::<usize>() * token_len * size_of::<bf16>());
    let (k, v, pages) = (device.upload(&keys)?, device.upload(&values)?, device.upload(&table)?);
    let cache_shape = [page_count, PAGE, key_heads, features];
    let (k, v, pages) = (k.view(cache_shape)?, v.view(cache_shape)?, pages.view([batch, width])?);
    let lengths = device.upload(&Vec::from_iter(lengths.iter().map(|&len| len as u32)))?;
    let mut parts = device.upload(&vec![f32::NAN; splits * queries * features])?;
    let mut log_totals = device.zeros::<f32>(splits * queries)?;
    let mut problem =
        Problem::new(judge, [queries, features], work, expected.sampled(SAMPLED_ROWS))?;
    problem.solve("", |config, out: tile_kernel::ViewMut<'_, bf16, 2>| {
        let launch = kernels::paged_attention(
            q.view([batch, key_heads, group, features])?,
            k,
            v,
            pages,
            &lengths,
            parts.view_mut([splits, batch, key_heads, group, features])?,
            log_totals.view_mut([splits, batch, key_heads, group])?,
            scale,
        );
        config.launch(launch, kernels::paged_attention::grid)?;
        let parts = parts.view([splits, queries, features])?;
        let merge = kernels::merge_attention(parts, log_totals.view([splits, queries])?, out);
        Ok(merge.launch_with(device, kernels::merge_attention::grid)?)
    })
}
