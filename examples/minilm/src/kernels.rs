//! The five kernels of a BERT encoder. Each rounds to `T` only what it stores or multiplies.

use tile_kernel::prelude::*;

/// The features of one attention head.
#[tile_const]
pub const HEAD_SIZE: usize = 32;

/// A token's features are normalised in one tile, of this many columns.
#[tile_const]
pub const MAX_WIDTH: usize = 512;

/// Whether `f32` holds the sums and squares of any values of `T`.
#[tile_fn]
fn is_f16<T: Float>() -> bool {
    T::PRECISION == f16::PRECISION
}

/// Layer normalisation of the sum of `terms`, whose columns beyond `weight.len()` do not count.
#[tile_fn]
fn layer_norm<T: Float, const N: usize>(
    terms: [Tile<T>; N],
    weight: &[T],
    bias: &[T],
    epsilon: f32,
) -> Tile<T> {
    match is_f16::<T>() {
        true => layer_norm_in::<T, f32, N>(terms, weight, bias, epsilon),
        false => layer_norm_in::<T, f64, N>(terms, weight, bias, epsilon),
    }
}

#[tile_fn]
fn layer_norm_in<T: Float, Sum: Float, const N: usize>(
    terms: [Tile<T>; N],
    weight: &[T],
    bias: &[T],
    epsilon: f32,
) -> Tile<T> {
    let mut rows = terms[0].cast::<Sum>();
    #[unroll]
    for term in 1..N {
        rows += terms[term].cast::<Sum>();
    }
    let (is_feature, share) =
        (arange(MAX_WIDTH) < weight.len(), weight.len().cast::<Sum>().recip());
    // A mean is rounded, but distances from the first feature are exactly 0 in a constant row.
    let firsts = (arange(MAX_WIDTH) == 0).select(rows, -Sum::ZERO).sum_axis(1).insert_axis(1);
    let shifted = is_feature.select(rows - firsts, Sum::ZERO);
    let means = (shifted.sum_axis(1) * share).insert_axis(1);
    let centred = is_feature.select(shifted - means, Sum::ZERO);
    let floor = epsilon.cast::<Sum>().max(Sum::MIN_POSITIVE);
    let scales = ((centred * centred).sum_axis(1) * share + floor).rsqrt().insert_axis(1);
    (centred * scales * features(weight).cast::<Sum>() + features(bias).cast::<Sum>()).cast::<T>()
}

#[tile_fn]
fn features<T: Float>(vector: &[T]) -> Tile<T> {
    vector.tile([0], [MAX_WIDTH]).load()
}

/// `out[sentence][i] = layer_norm(words[ids[sentence][i]] + positions[i] + segment)`. An id beyond
/// `words` is a fault.
#[tile_kernel(
    T = [f32, f16],
    ROWS = 2,
    warps = 1,
    fast_math,
    requires = width <= MAX_WIDTH,
    requires = tokens <= positions.dim(0),
    requires = epsilon >= 0.0,
    grid = (tokens.div_ceil(ROWS), sentences),
)]
pub fn embed<T: Float, const ROWS: usize>(
    #[shape(sentences, tokens)] ids: &Tensor<u32, 2>,
    #[shape(_, width)] words: &Tensor<T, 2>,
    #[shape(_, width)] positions: &Tensor<T, 2>,
    #[shape(width)] segment: &[T],
    #[shape(width)] weight: &[T],
    #[shape(width)] bias: &[T],
    #[shape(sentences, tokens, width)] out: &mut Tensor<T, 3>,
    epsilon: f32,
) {
    let (first, sentence) = (program_id(0) * ROWS, program_id(1));
    let picked = ids.index_axis(0, sentence).tile([first], [ROWS]).load().insert_axis(1);
    let cols = arange(MAX_WIDTH).insert_axis(0);
    let terms = [
        words.at((picked, cols)).mask(cols < width).load(),
        positions.tile([first, 0], [ROWS, MAX_WIDTH]).load(),
        features(segment),
    ];
    let place = out.index_axis(0, sentence).tile([first, 0], [ROWS, MAX_WIDTH]);
    place.store(layer_norm(terms, weight, bias, epsilon));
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
    // The weights fit in L2, so neighbouring programs share rows of `x`.
    grid = (n.div_ceil(BN), m.div_ceil(BM)),
)]
pub fn linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] weight: &Tensor<T, 2>,
    #[shape(n)] bias: &[T],
    #[shape(m, n)] out: &mut Tensor<T, 2>,
    gelu: bool,
) {
    let (col, row) = (program_id(0) * BN, program_id(1) * BM);
    let mut sums = zeros::<f32>([BM, BN]);
    for at in (0..k).step_by(BK) {
        sums +=
            dot(x.tile([row, at], [BM, BK]).load(), weight.tile([col, at], [BN, BK]).load().t());
    }
    sums += bias.tile([col], [BN]).load().cast::<f32>();
    if gelu {
        let half = sums * 0.5;
        sums = half * (sums * std::f32::consts::FRAC_1_SQRT_2).erf() + half;
    }
    out.tile([row, col], [BM, BN]).store(sums.cast::<T>());
}

/// Flash attention in which a sentence's tokens see only its first `lengths[sentence]`.
///
/// `out` is `[sentence, head, token, feature]`, and so is `qkv`, which has the heads of the
/// queries, then those of the keys, then those of the values. A sentence of length 0 gives zeros.
#[tile_kernel(
    T = [f32, f16],
    configs = [
        (BM = 32, BN = 32, warps = 2, stages = 2),
        (BM = 64, BN = 64, warps = 4, stages = 3),
        (BM = 64, BN = 128, warps = 4, stages = 2),
    ],
    fast_math,
    grid = (tokens.div_ceil(BM), heads, sentences),
)]
pub fn attend<T: Float, const BM: usize, const BN: usize>(
    #[shape(sentences, 3 * heads, tokens, HEAD_SIZE)] qkv: &Tensor<T, 4>,
    #[shape(sentences)] lengths: &[u32],
    #[shape(sentences, heads, tokens, HEAD_SIZE)] out: &mut Tensor<T, 4>,
) {
    let (first, head, sentence) = (program_id(0) * BM, program_id(1), program_id(2));
    let (qkv, length) = (qkv.index_axis(0, sentence), lengths[sentence] as usize);
    assert!(length <= tokens, "a sentence's length is more than the tokens of `qkv`");
    let mut queries = qkv.index_axis(0, head).tile([first, 0], [BM, HEAD_SIZE]).load();
    let (keys, values) = (qkv.index_axis(0, heads + head), qkv.index_axis(0, 2 * heads + head));

    // Scores and sums of `f16`s cannot overflow. Others are kept in smaller units.
    let (mut units, mut share) = (full([BM], 1.0f32), 1.0f32);
    if !is_f16::<T>() {
        (queries, units) = shrink(queries);
        share = (length.next_power_of_two() as f32).recip() * 0.5;
    }

    let (mut peaks, mut totals) = (full([BM], f32::NEG_INFINITY), zeros::<f32>([BM]));
    let mut mixed = zeros::<f32>([BM, HEAD_SIZE]);
    // The last tile ends with the sentence, since a weight of 0 would not hide a NaN in its padding.
    let slack = length.next_multiple_of(BN) - length;
    for at in (0..length).step_by(BN) {
        let origin = [at - slack, 0];
        let mut scores = dot(queries, keys.tile(origin, [BN, HEAD_SIZE]).load().t());
        scores *= (HEAD_SIZE as f32).sqrt().recip();
        if at < slack {
            scores = (arange(BN) >= slack).select(scores, f32::NEG_INFINITY);
        }
        let raised = peaks.max(scores.max_axis(1));
        let (mut weights, mut decay) = (scores - raised.insert_axis(1), peaks - raised);
        if is_f16::<T>() {
            (weights, decay) = (weights.exp(), decay.exp());
        } else {
            weights = (weights * units.insert_axis(1) * HEADROOM).exp() * share;
            decay = (decay * units * HEADROOM).exp();
        }
        (peaks, totals) = (raised, totals * decay + weights.sum_axis(1));
        mixed *= decay.insert_axis(1);
        mixed += dot(weights.cast::<T>(), values.tile(origin, [BN, HEAD_SIZE]).load());
    }
    let place = out.index_axis(0, sentence).index_axis(0, head).tile([first, 0], [BM, HEAD_SIZE]);
    place.store((mixed * totals.max(f32::MIN_POSITIVE).recip().insert_axis(1)).cast::<T>());
}

/// Keeps a sum of [`HEAD_SIZE`] products, each of any `f32` and one below 4, under half of `f32::MAX`.
#[tile_const]
const HEADROOM: f32 = 8.0 * HEAD_SIZE as f32;

/// Divides each row by [`HEADROOM`] and by a power of two near its greatest element, and gives those
/// powers.
#[tile_fn]
fn shrink<T: Float>(rows: Tile<T>) -> (Tile<T>, Tile<f32>) {
    let rows = rows.cast::<f32>();
    // Both a power and its reciprocal are normal numbers.
    let exponents = (rows.abs().max_axis(1).bit_cast::<u32>() >> 23).clamp(1, 253);
    let reciprocals = ((254 - exponents) << 23).bit_cast::<f32>().insert_axis(1);
    ((rows * reciprocals * HEADROOM.recip()).cast::<T>(), (exponents << 23).bit_cast::<f32>())
}

/// `hidden = layer_norm(hidden + update)`.
#[tile_kernel(
    T = [f32, f16],
    ROWS = 2,
    warps = 1,
    fast_math,
    requires = width <= MAX_WIDTH,
    requires = epsilon >= 0.0,
    grid = (tokens.div_ceil(ROWS),),
)]
pub fn add_norm<T: Float, const ROWS: usize>(
    #[shape(tokens, width)] hidden: &mut Tensor<T, 2>,
    #[shape(tokens, width)] update: &Tensor<T, 2>,
    #[shape(width)] weight: &[T],
    #[shape(width)] bias: &[T],
    epsilon: f32,
) {
    let first = program_id(0) * ROWS;
    let place = hidden.tile([first, 0], [ROWS, MAX_WIDTH]);
    let added = update.tile([first, 0], [ROWS, MAX_WIDTH]).load();
    place.store(layer_norm([place.load(), added], weight, bias, epsilon));
}

/// The mean of each sentence's first `lengths[sentence]` tokens, or zeros if it has none. With
/// `normalise`, it is divided by its length or by 10⁻¹², whichever is more, as in PyTorch.
#[tile_kernel(T = [f32, f16], ROWS = 32, warps = 8, requires = width <= MAX_WIDTH, grid = (sentences,))]
pub fn pool<T: Float, const ROWS: usize>(
    #[shape(sentences, _, width)] hidden: &Tensor<T, 3>,
    #[shape(sentences)] lengths: &[u32],
    #[shape(sentences, width)] out: &mut Tensor<f32, 2>,
    normalise: bool,
) {
    let sentence = program_id(0);
    let tokens = hidden.index_axis(0, sentence).slice_axis(0, 0..lengths[sentence] as usize);
    let pooled = match is_f16::<T>() {
        true => pool_in::<T, f32>(tokens, ROWS, normalise),
        false => pool_in::<T, f64>(tokens, ROWS, normalise),
    };
    out.index_axis(0, sentence).tile([0], [MAX_WIDTH]).store(pooled);
}

#[tile_fn]
fn pool_in<T: Float, Sum: Float>(tokens: &Tensor<T, 2>, rows: usize, normalise: bool) -> Tile<f32> {
    let mut sums = zeros::<Sum>([MAX_WIDTH]);
    for first in (0..tokens.dim(0)).step_by(rows) {
        sums += tokens.tile([first, 0], [rows, MAX_WIDTH]).load().cast::<Sum>().sum_axis(0);
    }
    let mut mean = sums / tokens.dim(0).max(1).cast::<Sum>();
    if normalise {
        mean /= (mean * mean).reduce_sum().sqrt().clamp(1e-12f32.cast::<Sum>(), Sum::INFINITY);
    }
    mean.cast::<f32>()
}
