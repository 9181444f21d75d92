use tile_kernel::prelude::*;

/// The linear layer of a mixture of experts, with `w` as `[expert, output, input]`.
///
/// Each token has `top` routes, and route `r` sets `out[r] = x[r / top] · w[its expert]ᵀ`. Row `i`
/// of `routes` lists some that go to `experts[i]`, then any numbers past the last route as padding.
#[tile_kernel(
    T = [bf16],
    BM = exactly(routes.dim(1), [16, 128]),
    configs = [
        (BN = 64, BK = 128, warps = 4, stages = 3),
        (BN = 256, BK = 64, warps = 8, stages = 4),
    ],
)]
pub fn expert_linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<T, 2>,
    w: &Tensor<T, 3>,
    routes: &Tensor<u32, 2>,
    experts: &[u32],
    out: &mut Tensor<T, 2>,
    top: u32,
) {
    let (col, block) = (program_id(0) * BN, program_id(1));
    let routes = routes.index_axis(0, block).tile([0], [BM]).load().insert_axis(1);
    let w = w.index_axis(0, experts[block] as usize);
    let tokens = routes / top;
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        let rows = x.at((tokens, k + arange(BK))).clip().load();
        acc += dot(rows, w.tile([col, k], [BN, BK]).load().t());
    }
    out.at((routes, col + arange(BN))).clip().store(acc.cast::<T>());
}

impl expert_linear {
    /// One program for each `BN` outputs of each row of `routes`.
    pub fn grid(&self) -> (usize, usize) {
        (self.out.dim(1).div_ceil(self.BN), self.routes.dim(0))
    }
}
