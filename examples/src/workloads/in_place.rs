//! Workloads that overwrite their input.

use std::iter::zip;

use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Output, Problem, Work, normal_sample, random_bits};

const POSITIONS: usize = 512;
const IGNORED: i64 = -100;
const SAMPLED_ROWS: usize = 256;

/// [`kernels::rope()`] on a fused buffer with as many value heads as key heads.
pub fn rope<T: Float>(
    judge: &dyn Judge,
    tokens: usize,
    [query_heads, key_heads]: [usize; 2],
    features: usize,
) -> Outcome
where
    kernels::rope: Supports<T>,
{
    let (device, half) = (judge.device(), features / 2);
    let (turned, heads) = (query_heads + key_heads, query_heads + 2 * key_heads);
    let x = |i| normal_sample(1, i).cast::<T>();
    let position = |token: usize| token * 7 % POSITIONS;
    let angle =
        |position: usize, i: usize| position as f64 * 1e4f64.powf(-(i as f64) / half as f64);
    let angles: Vec<f64> = (0..POSITIONS * half).map(|i| angle(i / half, i % half)).collect();
    let table =
        |f: fn(f64) -> f64| device.upload(&Vec::from_iter(angles.iter().map(|&a| f(a) as f32)));
    let (cos, sin) = (table(f64::cos)?, table(f64::sin)?);
    let positions = device.upload(&Vec::from_iter((0..tokens).map(|t| position(t) as u32)))?;

    let expected = Expected::rows(heads * features, |token, wanted| {
        zip(token * wanted.len().., &mut *wanted).for_each(|(i, want)| *want = x(i).cast());
        for head in wanted.chunks_mut(features).take(turned) {
            for i in 0..half {
                let (length, phase) =
                    (head[i].hypot(head[half + i]), head[half + i].atan2(head[i]));
                let (sin, cos) = (phase + angle(position(token), i)).sin_cos();
                (head[i], head[half + i]) = (length * cos, length * sin);
            }
        }
    });
    let qkv =
        Output::starting_as(device, [tokens, heads, features], expected.sampled(SAMPLED_ROWS), x)?;
    let work = Work::Bytes(2 * tokens * turned * features * size_of::<T>());
    let (cos, sin) = (cos.view([POSITIONS, half])?, sin.view([POSITIONS, half])?);
    Problem::of(judge, work, qkv).in_place().solve("", |config, qkv| {
        let launch = kernels::rope(qkv.slice_axis(1, ..turned)?, &positions, cos, sin);
        config.launch(launch, kernels::rope::grid)
    })
}

/// [`kernels::cross_entropy_gradient()`] of the mean over rows. Row 1 and every sixteenth after
/// it are ignored.
pub fn cross_entropy_gradient<T: Float>(
    judge: &dyn Judge,
    shape @ [rows, cols]: [usize; 2],
    is_weighted: bool,
) -> Outcome
where
    kernels::cross_entropy_gradient: Supports<T>,
{
    let (device, scale) = (judge.device(), (rows as f32).recip());
    // Widely spread, so that the label's element does not dwarf the rest of the gradient.
    let logit = |i| (4.0 * normal_sample(1, i)).cast::<T>();
    let label = |row: usize| (row % 16 != 1).then(|| random_bits(2, row) as usize % cols);
    let labels = (0..rows).map(|row| label(row).map_or(IGNORED, |label| label as i64));
    let labels = device.upload(&Vec::from_iter(labels))?;
    let weights = Input::<f32>::normal(device, cols, 3)?;
    let weight = |label| f64::from(scale) * if is_weighted { weights.at(label) } else { 1.0 };
    let odds = |row: usize| (row * cols..(row + 1) * cols).map(|i| logit(i).cast::<f64>().exp());

    let gradient = Expected::rows(cols, |row, wanted| {
        let Some(label) = label(row) else { return };
        let total: f64 = odds(row).sum();
        for (col, odds) in odds(row).enumerate() {
            wanted[col] = weight(label) * (odds / total - f64::from(col == label));
        }
    });
    let losses = Expected::each(|row| {
        let Some(label) = label(row) else { return 0.0 };
        weight(label) * (odds(row).sum::<f64>().ln() - logit(row * cols + label).cast::<f64>())
    });
    let outputs = (
        Output::starting_as(device, shape, gradient.sampled(SAMPLED_ROWS), logit)?,
        Output::new(device, [rows], losses.sampled(SAMPLED_ROWS))?,
    );
    let work = Work::Bytes((rows + (0..rows).filter_map(label).count()) * cols * size_of::<T>());
    Problem::of(judge, work, outputs).in_place().solve_all("", |config, (logits, losses)| {
        let weights = is_weighted.then(|| weights.as_view());
        let (logits, losses) = (logits.view()?, losses.view()?);
        let launch =
            kernels::cross_entropy_gradient(logits, &labels, weights, losses, IGNORED, scale);
        config.launch(launch, kernels::cross_entropy_gradient::grid)
    })
}
