//! RMSNorm over rows whose length is no power of two.

use tile_kernel::prelude::*;

/// One program holds one row, as one tile.
#[tile_kernel(BLOCK = at_least(x.dim(1), [5120]), warps = tune([2, 4, 8, 16]), fast_math)]
fn rms_norm<const BLOCK: usize>(x: &Tensor<bf16, 2>, weight: &[bf16], out: &mut Tensor<bf16, 2>) {
    let row = x.index_axis(0, program_id(0)).tile([0], [BLOCK]).load().cast::<f32>();
    let rstd = ((row * row).reduce_sum() / x.dim(1) as f32 + 1e-6).rsqrt();
    let w = weight.tile([0], [BLOCK]).load().cast::<f32>();
    out.index_axis(0, program_id(0)).tile([0], [BLOCK]).store((row * rstd * w).cast::<bf16>());
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (x, weight) = (problem.load("x")?, problem.load("weight")?);
        let mut out = problem.load("out")?;
        problem.run(|launcher| {
            launcher.launch(rms_norm(x.view(), weight.view(), out.view_mut()), |_| (x.dim(0),))
        })?;
        problem.save(&out)
    })
}
