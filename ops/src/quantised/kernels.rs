//! Products with a quantised matrix, and its weights written out.

use tile_kernel::prelude::*;

use super::layout::{BLOCK, GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q4_K, Q6_K, Q8_0};
use super::unpack::unpack;
use crate::activation::Activation;
use crate::products::epilogue::store_sums;

/// `x · wᵀ`, computed transposed, since only a left operand stays in registers. With several `BLOCKS`
/// at a time, each warp takes its own.
#[tile_kernel(
    T = [f32, f16, bf16],
    FORMAT = exactly(format, [GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q8_0, Q4_K, Q6_K]),
    BM = at_least(m.min(64), [16, 64]),
    configs = [
        (T = [f16, bf16], BN = 64, BLOCKS = 1, warps = 4, stages = 2),
        (T = [f16, bf16], BM = [16], BN = 16, BLOCKS = 4, warps = 4, stages = 2),
        (T = f32, BN = 16, BLOCKS = 1, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub(crate) fn quantised_product<
    T: Float,
    const FORMAT: usize,
    const BM: usize,
    const BN: usize,
    const BLOCKS: usize,
>(
    #[shape(m, _)] x: &Tensor<T, 2>,
    #[shape(blocks, n, _)] codes: &Tensor<u32, 3>,
    scales: &Tensor<u32, 3>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
    format: usize,
) {
    let (row, col) = (program_id(0) % m.div_ceil(BM) * BM, program_id(0) / m.div_ceil(BM) * BN);
    let mut sums = zeros::<f32>([BLOCKS, BN, BM]);
    for block in (0..blocks).step_by(BLOCKS) {
        let w = unpack::<T>((codes, scales), FORMAT, [block, col], [BLOCKS, BN]).weights();
        let inputs = x.tile([row, block * BLOCK], [BM, BLOCKS * BLOCK]).load();
        sums += dot(w, inputs.reshape([BM, BLOCKS, BLOCK]).permute([1, 2, 0]));
    }
    store_sums(sums.sum_axis(0).t(), out, [row, col], (bias, activation, accumulate));
}

/// The same for an `x` of one row. The columns that tensor cores would waste take a group each, so
/// the codes need no scaling, and each thread scales only its few sums.
#[tile_kernel(
    T = [f32, f16, bf16],
    FORMAT = exactly(format, [GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q8_0, Q4_K, Q6_K]),
    configs = [
        (T = [f16, bf16], BN = 32, BLOCKS = 4, warps = 4, stages = 2),
        (T = [f16, bf16], BN = 32, BLOCKS = 4, warps = 8, stages = 3),
        (T = [f16, bf16], BN = 64, BLOCKS = 1, warps = 2, stages = 3),
        (T = f32, BN = 16, BLOCKS = 1, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (n.div_ceil(BN),),
)]
pub(crate) fn quantised_vector_product<
    T: Float,
    const FORMAT: usize,
    const BN: usize,
    const BLOCKS: usize,
>(
    #[shape(1, k)] x: &Tensor<T, 2>,
    #[shape(blocks, n, _)] codes: &Tensor<u32, 3>,
    scales: &Tensor<u32, 3>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
    format: usize,
) {
    // A span of a row has 8 groups. A program takes `SPANS` at a time.
    const SPAN: usize = if FORMAT == Q6_K { BLOCK / 2 } else { BLOCK };
    const SPANS: usize = BLOCKS * BLOCK / SPAN;
    let (col, x) = (program_id(0) * BN, x.index_axis(0, 0));
    let is_own = arange(SPAN) / (SPAN / 8) == arange(8).insert_axis(1);
    let mut sums = zeros::<f32>([SPANS, BN, 8]);
    for block in (0..blocks).step_by(BLOCKS) {
        let w = unpack::<T>((codes, scales), FORMAT, [block, col], [BLOCKS, BN]);
        let positions =
            by_spans((block * BLOCK + arange(BLOCKS * BLOCK)).reshape([BLOCKS, 1, BLOCK]), SPAN);
        let inputs = x.at(positions.broadcast([SPANS, 8, SPAN])).mask(is_own).clip().load().t();
        let repeats = 8 * BLOCK / SPAN / w.scales.dim(2);
        let scales = w.scales.insert_axis(3).broadcast([BLOCKS, BN, w.scales.dim(2), repeats]);
        let scales = by_spans(scales.reshape([BLOCKS, BN, 8 * BLOCK / SPAN]), 8);
        sums = dot(by_spans(w.codes, SPAN), inputs).mul_add(scales, sums);
        if let Some(offsets) = w.offsets {
            let totals = dot(full([SPANS, 16, SPAN], T::ONE), inputs).insert_axis(1);
            let totals = totals.broadcast([SPANS, BN / 16, 16, 8]).reshape(sums.shape());
            sums = offsets.mul_add(totals, sums);
        }
    }
    store_sums(
        sums.sum_axis(2).sum_axis(0).insert_axis(0),
        out,
        [0, col],
        (bias, activation, accumulate),
    );
}

/// Cuts the rows of `[block, row, _]` into spans of that `width`, as `[span, row, width]`.
#[tile_fn]
fn by_spans<T: Element>(x: Tile<T>, width: usize) -> Tile<T> {
    let (blocks, rows, cuts) = (x.dim(0), x.dim(1), x.dim(2) / width);
    x.reshape([blocks, rows, cuts, width]).permute([2, 0, 1, 3]).reshape([
        cuts * blocks,
        rows,
        width,
    ])
}

#[tile_kernel(
    T = [f32, f16, bf16],
    FORMAT = exactly(format, [GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q8_0, Q4_K, Q6_K]),
    grid = (n.div_ceil(32), blocks),
)]
pub(crate) fn write_weights<T: Float, const FORMAT: usize>(
    #[shape(blocks, n, _)] codes: &Tensor<u32, 3>,
    scales: &Tensor<u32, 3>,
    out: &mut Tensor<T, 2>,
    format: usize,
) {
    let (row, block) = (program_id(0) * 32, program_id(1));
    out.tile([row, block * BLOCK], [32, BLOCK]).store(
        unpack::<T>((codes, scales), FORMAT, [block, row], [1, 32]).weights().remove_axis(0),
    );
}

/// `out[i][j] = x[i][order[j]]`.
#[tile_kernel(T = [f32, f16, bf16], grid = (k.div_ceil(1024), m))]
pub(crate) fn pick_columns<T: Element>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    order: &[u32],
    out: &mut Tensor<T, 2>,
) {
    let (col, row) = (program_id(0) * 1024, program_id(1));
    out.index_axis(0, row)
        .tile([col], [1024])
        .store(x.at((row, order.tile([col], [1024]).load())).load());
}
