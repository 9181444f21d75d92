//! The assignment step of k-means, by |x - c|² = |x|² - 2 x · c + |c|².
//!
//! points: [point, feature]; centroids: [centroid, feature]; norms: each centroid's |c|².

use tile_kernel::prelude::*;

/// Writes each point's nearest centroid, and the square of its distance.
#[tile_kernel(D = at_least(points.dim(1), [128]), fast_math, min_arch = 90, configs = [
    (BM = 128, BN = 128, warps = 8, stages = 3),
    (BM = 128, BN = 64, warps = 8, stages = 3),
    (BM = 128, BN = 64, warps = 4, stages = 3),
    (BM = 64, BN = 128, warps = 4, stages = 2),
])]
fn assign<const D: usize, const BM: usize, const BN: usize>(
    points: &Tensor<bf16, 2>,
    centroids: &Tensor<bf16, 2>,
    norms: &[f32],
    labels: &mut [i32],
    distances: &mut [f32],
) {
    let row = program_id(0) * BM;
    let x = points.tile([row, 0], [BM, D]).load();
    let (mut best, mut nearest) = (full([BM], f32::INFINITY), zeros::<usize>([BM]));
    for at in (0..centroids.dim(0)).step_by(BN) {
        let products = dot(x, centroids.tile([at, 0], [BN, D]).load().t());
        let scores = norms.tile([at], [BN]).load_or(f32::INFINITY) - 2.0 * products;
        let least = scores.min_axis(1);
        nearest = (least < best).select(at + scores.argmin_axis(1), nearest);
        best = best.min(least);
    }
    let x = x.cast::<f32>();
    labels.tile([row], [BM]).store(nearest.cast::<i32>());
    distances.tile([row], [BM]).store(best + (x * x).sum_axis(1));
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (points, centroids) = (problem.load("points")?, problem.load("centroids")?);
        let norms = problem.load("norms")?;
        let (mut labels, mut distances) = (problem.load("labels")?, problem.load("distances")?);
        let count = points.dim(0);
        let (points, centroids, norms) = (points.view(), centroids.view(), norms.view());
        problem.run(|launcher| {
            let call = assign(points, centroids, norms, labels.view_mut(), distances.view_mut());
            launcher.launch(call, |meta| (count.div_ceil(meta.BM),))
        })?;
        problem.save(&labels)?;
        problem.save(&distances)
    })
}
