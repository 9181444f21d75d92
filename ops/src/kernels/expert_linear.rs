use tile_kernel::prelude::*;

/// The linear layer of a mixture of experts, with `w` as `[expert, output, input]`.
///
/// Each token has `top` routes, and route `r` sets `out[r] = x[r / top] · w[its expert]ᵀ`. Row `i`
/// of `routes` lists some that go to `experts[i]`, then any numbers past the last route as padding.
#[tile_kernel(
    T = [bf16],
    BM = exactly(block_len, [16, 128]),
    configs = [
        (BN = 64, BK = 128, warps = 4, stages = 3),
        (BN = 256, BK = 64, warps = 8, stages = 4),
    ],
    requires = top > 0,
    grid = (n.div_ceil(BN), blocks),
)]
pub fn expert_linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(tokens, k)] x: &Tensor<T, 2>,
    #[shape(_, n, k)] w: &Tensor<T, 3>,
    #[shape(blocks, block_len)] routes: &Tensor<u32, 2>,
    #[shape(blocks)] experts: &[u32],
    #[shape(tokens * top as usize, n)] out: &mut Tensor<T, 2>,
    top: u32,
) {
    let (col, block) = (program_id(0) * BN, program_id(1));
    let routes = routes.index_axis(0, block).tile([0], [BM]).load().insert_axis(1);
    let w = w.index_axis(0, experts[block] as usize);
    let sources = routes / top;
    let mut acc = zeros::<f32>([BM, BN]);
    for at in (0..k).step_by(BK) {
        let rows = x.at((sources, at + arange(BK))).clip().load();
        acc += dot(rows, w.tile([col, at], [BN, BK]).load().t());
    }
    out.at((routes, col + arange(BN))).clip().store(acc.cast::<T>());
}
