use tile_kernel::prelude::*;

use crate::bodies::attend_unchecked;

/// Causal [`attention`](crate::kernels::attention()) as recent language models change it.
///
/// The queries are the last tokens, so the last sees every key. One that sees none gives zeros.
///
/// `k` and `v` may have fewer heads than `q`, each shared by a group of neighbours. `soft_cap`
/// turns a score `s` into `cap · tanh(s / cap)`. With `window`, a query sees only that many keys,
/// its own the last.
#[tile_kernel(
    T = [bf16],
    D = exactly(features, [64, 128]),
    configs = [
        (BM = 64, BN = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, warps = 8, stages = 2),
    ],
    fast_math,
    requires = heads.is_multiple_of(key_heads),
    requires = soft_cap.is_none_or(f32::is_normal),
    requires = queries.max(keys) < 1 << 30,
    grid = (queries.div_ceil(BM), heads, batches),
)]
pub fn decoder_attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(batches, heads, queries, features)] q: &Tensor<T, 4>,
    #[shape(batches, key_heads, keys, features)] k: &Tensor<T, 4>,
    #[shape(batches, key_heads, keys, features)] v: &Tensor<T, 4>,
    #[shape(batches, heads, queries, features)] out: &mut Tensor<T, 4>,
    scale: f32,
    soft_cap: Option<f32>,
    window: Option<usize>,
) {
    let score = |products: Tile<f32>, _, _| match soft_cap {
        Some(cap) => (products * scale * cap.recip()).tanh() * cap,
        None => products * scale,
    };
    let mask = |rows: Tile<i32>| {
        let end = rows + 1 + (keys as i32 - queries as i32);
        match window {
            Some(window) => (end - window.min(keys) as i32, end),
            None => (rows * 0, end),
        }
    };
    attend_unchecked((q, k, v, out), heads / key_heads, [BM, BN, D], score, mask);
}
