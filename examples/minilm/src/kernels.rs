//! The five kernels of a BERT encoder. Each rounds to `T` only what it stores or multiplies.

use tile_kernel::prelude::*;

/// The features of one attention head.
#[tile_const]
pub const HEAD_SIZE: usize = 32;

/// A token's features are normalised in one tile, of this many columns.
#[tile_const]
pub const MAX_WIDTH: usize = 512;

/// Layer normalisation of rows that are zero beyond `weight.len()`.
#[tile_fn]
fn layer_norm<T: Float>(rows: Tile<f32>, weight: &[T], bias: &[T], epsilon: f32) -> Tile<T> {
    let share = (weight.len() as f32).recip();
    let means = (rows.sum_axis(1) * share).insert_axis(1);
    let centred = (arange(MAX_WIDTH) < weight.len()).select(rows - means, 0.0);
    let scales = ((centred * centred).sum_axis(1) * share + epsilon).rsqrt().insert_axis(1);
    (centred * scales * features(weight) + features(bias)).cast::<T>()
}

#[tile_fn]
fn features<T: Float>(vector: &[T]) -> Tile<f32> {
    vector.tile([0], [MAX_WIDTH]).load().cast::<f32>()
}

/// `out[sentence][i] = layer_norm(words[ids[sentence][i]] + positions[i] + segment)`.
#[tile_kernel(T = [f32, f16], ROWS = 2, warps = 1, fast_math)]
pub fn embed<T: Float, const ROWS: usize>(
    ids: &Tensor<u32, 2>,
    words: &Tensor<T, 2>,
    positions: &Tensor<T, 2>,
    segment: &[T],
    weight: &[T],
    bias: &[T],
    out: &mut Tensor<T, 3>,
    epsilon: f32,
) {
    let (first, sentence) = (program_id(0) * ROWS, program_id(1));
    let picked = ids.index_axis(0, sentence).tile([first], [ROWS]).load().insert_axis(1);
    let cols = arange(MAX_WIDTH).insert_axis(0);
    let sums = words.at((picked, cols)).mask(cols < words.dim(1)).load().cast::<f32>()
        + positions.tile([first, 0], [ROWS, MAX_WIDTH]).load().cast::<f32>()
        + features(segment);
    let place = out.index_axis(0, sentence).tile([first, 0], [ROWS, MAX_WIDTH]);
    place.store(layer_norm(sums, weight, bias, epsilon));
}

impl embed {
    /// One program for each `ROWS` tokens of each sentence.
    pub fn grid(&self) -> (usize, usize) {
        (self.ids.dim(1).div_ceil(self.ROWS), self.ids.dim(0))
    }
}

/// `out = x · weightᵀ + bias`; with `gelu`, followed by the exact form of GELU.
#[tile_kernel(
    T = [f32, f16],
    configs = [
        (BM = 32, BN = 64, BK = 64, warps = 4, stages = 4),
        (BM = 64, BN = 128, BK = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 128, BK = 64, warps = 8, stages = 3),
        (BM = 256, BN = 128, BK = 64, warps = 8, stages = 4),
    ],
    fast_math,
)]
pub fn linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<T, 2>,
    weight: &Tensor<T, 2>,
    bias: &[T],
    out: &mut Tensor<T, 2>,
    gelu: bool,
) {
    let (col, row) = (program_id(0) * BN, program_id(1) * BM);
    let mut sums = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        sums += dot(x.tile([row, k], [BM, BK]).load(), weight.tile([col, k], [BN, BK]).load().t());
    }
    sums += bias.tile([col], [BN]).load().cast::<f32>();
    if gelu {
        let half = sums * 0.5;
        sums = half * (sums * std::f32::consts::FRAC_1_SQRT_2).erf() + half;
    }
    out.tile([row, col], [BM, BN]).store(sums.cast::<T>());
}

impl linear {
    /// One program for each tile of `out`. The weights fit in L2, so neighbours share rows of `x`.
    pub fn grid(&self) -> (usize, usize) {
        (self.out.dim(1).div_ceil(self.BN), self.out.dim(0).div_ceil(self.BM))
    }
}

/// Flash attention in which a sentence's tokens see only its first `lengths[sentence]`.
///
/// `out` is `[sentence, head, token, feature]`, and so is `qkv`, which has the heads of the
/// queries, then those of the keys, then those of the values.
#[tile_kernel(
    T = [f32, f16],
    configs = [
        (BM = 32, BN = 32, warps = 2, stages = 2),
        (BM = 64, BN = 64, warps = 4, stages = 3),
        (BM = 64, BN = 128, warps = 4, stages = 2),
    ],
    fast_math,
)]
pub fn attend<T: Float, const BM: usize, const BN: usize>(
    qkv: &Tensor<T, 4>,
    lengths: &[u32],
    out: &mut Tensor<T, 4>,
) {
    let (first, head, sentence) = (program_id(0) * BM, program_id(1), program_id(2));
    let (qkv, heads, length) =
        (qkv.index_axis(0, sentence), out.dim(1), lengths[sentence] as usize);
    let queries = qkv.index_axis(0, head).tile([first, 0], [BM, HEAD_SIZE]).load();
    let (keys, values) = (qkv.index_axis(0, heads + head), qkv.index_axis(0, 2 * heads + head));
    let scale = (HEAD_SIZE as f32).sqrt().recip();

    let (mut peaks, mut totals) = (full([BM], f32::NEG_INFINITY), zeros::<f32>([BM]));
    let mut mixed = zeros::<f32>([BM, HEAD_SIZE]);
    for key in (0..length).step_by(BN) {
        let mut scores = dot(queries, keys.tile([key, 0], [BN, HEAD_SIZE]).load().t()) * scale;
        if key + BN > length {
            scores = (key + arange(BN) < length).select(scores, f32::NEG_INFINITY);
        }
        let raised = peaks.max(scores.max_axis(1));
        let (weights, decay) = ((scores - raised.insert_axis(1)).exp(), (peaks - raised).exp());
        (peaks, totals) = (raised, totals * decay + weights.sum_axis(1));
        mixed *= decay.insert_axis(1);
        mixed += dot(weights.cast::<T>(), values.tile([key, 0], [BN, HEAD_SIZE]).load());
    }
    let place = out.index_axis(0, sentence).index_axis(0, head).tile([first, 0], [BM, HEAD_SIZE]);
    place.store((mixed * totals.recip().insert_axis(1)).cast::<T>());
}

impl attend {
    /// One program for each `BM` queries of each head of each sentence.
    pub fn grid(&self) -> (usize, usize, usize) {
        (self.out.dim(2).div_ceil(self.BM), self.out.dim(1), self.out.dim(0))
    }
}

/// `hidden = layer_norm(hidden + update)`.
#[tile_kernel(T = [f32, f16], ROWS = 2, warps = 1, fast_math)]
pub fn add_norm<T: Float, const ROWS: usize>(
    hidden: &mut Tensor<T, 2>,
    update: &Tensor<T, 2>,
    weight: &[T],
    bias: &[T],
    epsilon: f32,
) {
    let first = program_id(0) * ROWS;
    let place = hidden.tile([first, 0], [ROWS, MAX_WIDTH]);
    let added = update.tile([first, 0], [ROWS, MAX_WIDTH]).load().cast::<f32>();
    place.store(layer_norm(place.load().cast::<f32>() + added, weight, bias, epsilon));
}

impl add_norm {
    /// One program for each `ROWS` tokens.
    pub fn grid(&self) -> (usize,) {
        (self.hidden.dim(0).div_ceil(self.ROWS),)
    }
}

/// The mean of each sentence's first `lengths[sentence]` tokens; with `normalise`, at length 1.
#[tile_kernel(T = [f32, f16], ROWS = 32, warps = 8)]
pub fn pool<T: Float, const ROWS: usize>(
    hidden: &Tensor<T, 3>,
    lengths: &[u32],
    out: &mut Tensor<f32, 2>,
    normalise: bool,
) {
    let sentence = program_id(0);
    let tokens = hidden.index_axis(0, sentence).slice_axis(0, 0..lengths[sentence] as usize);
    let mut sums = zeros::<f32>([MAX_WIDTH]);
    for first in (0..tokens.dim(0)).step_by(ROWS) {
        sums += tokens.tile([first, 0], [ROWS, MAX_WIDTH]).load().cast::<f32>().sum_axis(0);
    }
    let mut mean = sums / tokens.dim(0) as f32;
    if normalise {
        mean /= (mean * mean).reduce_sum().sqrt().max(1e-12);
    }
    out.index_axis(0, sentence).tile([0], [MAX_WIDTH]).store(mean);
}
