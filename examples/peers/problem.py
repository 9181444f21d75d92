"""What a workload is made of: tensors, launches, and the candidates of each peer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

F32, F16, BF16, FP8 = torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn
TOLERANCE = {F32: 1e-5, F16: 1e-3, BF16: 5e-3}

Config = dict[str, Any]


@dataclass(frozen=True)
class Device:
    """Makes tensors. On "meta" they hold no data, which is enough to compile against."""

    kind: str
    multiprocessors: int

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.kind)

    def normal(self, *shape: int, dtype: torch.dtype, std: float = 1.0) -> Tensor:
        if self.kind == "meta":
            return self.empty(*shape, dtype=dtype)
        return self.empty(*shape, dtype=F32).normal_(std=std).to(dtype)

    def integers(self, count: int, below: int, dtype: torch.dtype) -> Tensor:
        values = self.empty(count, dtype=dtype)
        return values if self.kind == "meta" else values.random_(below)

    def upload(self, values: Tensor) -> Tensor:
        return values.to(self.kind)


class Launch:
    """A Triton kernel bound to its grid and arguments."""

    def __init__(self, kernel: Any, grid: tuple[int, ...], *args: Any, **config: Any) -> None:
        self.kernel, self.grid, self.args, self.config = kernel, grid, args, config

    def __call__(self) -> None:
        self.kernel[self.grid](*self.args, **self.config)

    def compile(self) -> Any:
        return self.kernel.run(*self.args, grid=self.grid, warmup=True, **self.config)


@dataclass(frozen=True)
class Candidate:
    """One configuration of a peer. `run` returns the result."""

    peer: str
    config: str
    run: Callable[[], Tensor]
    launches: tuple[Launch, ...] = ()


@dataclass
class Problem:
    """`work` is the fewest bytes moved (unit GB/s) or the operations done (unit TFLOP/s).

    `initial` is what `out` holds before a run, if not NaN. `is_rest_right` checks any other output.
    """

    out: Tensor
    reference: Callable[[], Tensor]
    work: float
    unit: str = "GB/s"
    tolerance: float | None = None
    initial: Tensor | None = None
    is_rest_right: Callable[[], bool] = lambda: True
    candidates: list[Candidate] = field(default_factory=list)

    def reset(self) -> None:
        if self.initial is None:
            self.out.fill_(math.nan)
        else:
            self.out.copy_(self.initial)

    def vendor(self, peer: str, run: Callable[[], Tensor], config: str = "") -> None:
        self.candidates.append(Candidate(peer, config, run))

    def triton(self, peer: str, *launches: Launch) -> None:
        def run() -> Tensor:
            for launch in launches:
                launch()
            return self.out

        config = "; ".join(
            " ".join(f"{key}={value}" for key, value in launch.config.items())
            for launch in launches
        )
        self.candidates.append(Candidate(peer, config, run, launches))


def tile(bm: int, bn: int, bk: int, warps: int, stages: int, **extra: Any) -> Config:
    return {"BM": bm, "BN": bn, "BK": bk, "num_warps": warps, "num_stages": stages, **extra}


def descriptor(x: Tensor, block: list[int]) -> TensorDescriptor:
    """Views a tensor as evenly spaced rows of its last dimension."""
    width = x.shape[-1]
    return TensorDescriptor(x, [x.numel() // width, width], [x.stride(-2), 1], block)
