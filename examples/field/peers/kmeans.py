"""The assignment step of k-means: 131,072 points of 128 features, and 2,048 centroids."""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from problem import Problem, randn


@triton.jit
def assign(Points, Centroids, Norms, Labels, Distances, M, N, BM: tl.constexpr, BN: tl.constexpr):
    """Writes each point's nearest centroid, and the square of its distance."""
    row = tl.program_id(0) * BM
    x = Points.load([row, 0])
    best, nearest = tl.full([BM], float("inf"), tl.float32), tl.zeros([BM], tl.int32)
    for at in range(0, N, BN):
        cols = at + tl.arange(0, BN)
        products = tl.dot(x, Centroids.load([at, 0]).T)
        scores = tl.load(Norms + cols, cols < N, float("inf"))[None, :] - 2.0 * products
        least, position = tl.min(scores, 1, return_indices=True)
        nearest = tl.where(least < best, at + position, nearest)
        best = tl.minimum(best, least)
    rows, wide = row + tl.arange(0, BM), x.to(tl.float32)
    tl.store(Labels + rows, nearest, rows < M)
    tl.store(Distances + rows, best + tl.sum(wide * wide, 1), rows < M)


def nearest_centroids(points: Tensor, centroids: Tensor, norms: Tensor) -> dict[str, Tensor]:
    best, labels = torch.addmm(norms, points, centroids.T, alpha=-2).min(1)
    lengths = torch.linalg.vector_norm(points, dim=1, dtype=torch.float32)
    return {"labels": labels, "distances": best + lengths.square()}


def problem(small: bool) -> Problem:
    count, clusters, width = (300, 200, 128) if small else (131072, 2048, 128)
    centroids = randn(clusters, width)
    # Each point is clearly nearest to one centroid, so that rounding cannot change its label.
    points = centroids[torch.randint(clusters, (count,))] + randn(count, width)
    norms = centroids.float().square().sum(1)
    labels, distances = torch.empty(count, dtype=torch.int32), torch.empty(count)

    def with_triton(bm: int, bn: int, warps: int, stages: int) -> None:
        tiles = [(points, [bm, width]), (centroids, [bn, width])]
        descriptors = [TensorDescriptor.from_tensor(*tile) for tile in tiles]
        arguments = *descriptors, norms, labels, distances, count, clusters, bm, bn
        assign[(triton.cdiv(count, bm),)](*arguments, num_warps=warps, num_stages=stages)

    configs = [(128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 3), (64, 128, 4, 2)]
    return Problem(
        inputs={"points": points, "centroids": centroids, "norms": norms},
        outputs={"labels": labels, "distances": distances},
        expected=nearest_centroids(points.float(), centroids.float(), norms),
        peers={
            "triton": [partial(with_triton, *config) for config in configs],
            "cublas": partial(nearest_centroids, points, centroids, norms.to(torch.bfloat16)),
        },
    )


PROBLEMS = {"kmeans_assign": problem}
