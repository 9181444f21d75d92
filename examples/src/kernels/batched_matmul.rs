use tile_kernel::prelude::*;

/// `out[i] = a[i] · b[i]`.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
    ],
)]
pub fn batched_matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    a: &Tensor<T, 3>,
    b: &Tensor<T, 3>,
    out: &mut Tensor<T, 3>,
) {
    let (row, col, batch) = (program_id(0) * BM, program_id(1) * BN, program_id(2));
    let (a, b) = (a.index_axis(0, batch), b.index_axis(0, batch));
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..a.dim(1)).step_by(BK) {
        acc += dot(a.tile([row, k], [BM, BK]).load(), b.tile([k, col], [BK, BN]).load());
    }
    out.index_axis(0, batch).tile([row, col], [BM, BN]).store(acc.cast::<T>());
}

impl batched_matmul {
    /// One program for each tile of each product.
    pub fn grid(&self) -> (usize, usize, usize) {
        (self.out.dim(1).div_ceil(self.BM), self.out.dim(2).div_ceil(self.BN), self.out.dim(0))
    }
}
