use tile_kernel::prelude::*;

use crate::bodies::attend_unchecked;

/// Flash attention over `[batch, head, position, feature]`: `softmax(scale · q · kᵀ) · v`.
///
/// With `causal`, query `i` sees keys `0..=i`, as with PyTorch's `is_causal`. For queries that follow
/// cached keys, use [`decoder_attention`](crate::kernels::decoder_attention()). With no keys, the
/// result is zeros.
#[tile_kernel(
    T = [f16, bf16],
    D = exactly(features, [64, 128]),
    configs = [
        (BM = 64, BN = 64, warps = 4, stages = 2),
        (BM = 64, BN = 128, warps = 4, stages = 2),
        (BM = 128, BN = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, warps = 8, stages = 2),
    ],
    fast_math,
    requires = queries.max(keys) < 1 << 30,
    grid = (queries.div_ceil(BM), heads, batches),
)]
pub fn attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(batches, heads, queries, features)] q: &Tensor<T, 4>,
    #[shape(batches, heads, keys, features)] k: &Tensor<T, 4>,
    #[shape(batches, heads, keys, features)] v: &Tensor<T, 4>,
    #[shape(batches, heads, queries, features)] out: &mut Tensor<T, 4>,
    scale: f32,
    causal: bool,
) {
    let mask = |rows: Tile<i32>| (rows * 0, causal.select(rows + 1, 1 << 30));
    attend_unchecked((q, k, v, out), 1, [BM, BN, D], |products, _, _| products * scale, mask);
}
