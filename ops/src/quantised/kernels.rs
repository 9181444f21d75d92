//! Products with a quantised matrix, and its weights written out.

use tile_kernel::prelude::*;

use super::layout::{BLOCK, GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q4_K, Q6_K, Q8_0};
use super::unpack::weights;
use crate::activation::Activation;
use crate::products::epilogue::store_sums;

/// `x · wᵀ`, computed transposed, since only a left operand stays in registers. With several `BLOCKS`
/// at a time, each warp takes its own.
#[tile_kernel(
    T = [f32, f16, bf16],
    FORMAT = exactly(format, [GROUPS_32, GROUPS_64, GROUPS_128, Q4_0, Q8_0, Q4_K, Q6_K]),
    BM = at_least(m.min(64), [8, 16, 64]),
    configs = [
        (T = [f16, bf16], BN = 64, BLOCKS = 1, warps = 4, stages = 2),
        (T = bf16, BM = [8, 16], BN = 64, BLOCKS = 1, warps = 4, stages = 4),
        (T = bf16, BM = [8, 16], BN = 128, BLOCKS = 1, warps = 8, stages = 4),
        (T = bf16, BM = [8, 16], BN = 16, BLOCKS = 4, warps = 4, stages = 2),
        (T = bf16, BM = [8, 16], BN = 32, BLOCKS = 4, warps = 8, stages = 3),
        (T = bf16, BM = [8, 16], BN = 32, BLOCKS = 2, warps = 4, stages = 3),
        (T = bf16, BM = [8, 16], BN = 64, BLOCKS = 2, warps = 8, stages = 3),
        (T = bf16, BM = [8, 16], BN = 32, BLOCKS = 1, warps = 2, stages = 4),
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
        let w = weights::<T>((codes, scales), FORMAT, [block, col], [BLOCKS, BN]);
        let inputs = x.tile([row, block * BLOCK], [BM, BLOCKS * BLOCK]).load();
        sums += dot(
            w.reshape([BLOCKS, BN, BLOCK]),
            inputs.reshape([BM, BLOCKS, BLOCK]).permute([1, 2, 0]),
        );
    }
    store_sums(sums.sum_axis(0).t(), out, [row, col], (bias, activation, accumulate));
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
    out.tile([row, block * BLOCK], [32, BLOCK]).store(weights::<T>(
        (codes, scales),
        FORMAT,
        [block, row],
        [1, 32],
    ));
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
