"""The timing method and the error measure. Any harness compared with these peers must match."""

import time
from collections.abc import Callable

import torch

REST_S = 0.2
WARMUP = 3
SAMPLES = 21
SPIN_CYCLES = 2_000_000
FLUSH_BYTES = 256 << 20


class Timer:
    """Times device work with CUDA events, from a cold L2, without host launch overhead."""

    def __init__(self) -> None:
        self._flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        self._start = torch.cuda.Event(enable_timing=True)
        self._stop = torch.cuda.Event(enable_timing=True)

    def sample(self, launch: Callable[[], object]) -> float:
        """Microseconds for one launch.

        A one-thread spin of about 1 ms holds the stream while the host queues the rest, and
        rests the card. If the device reached the start event before the host was done, the
        interval may hold host time, so the sample is taken again.
        """
        for _ in range(10):
            torch.cuda._sleep(SPIN_CYCLES)
            self._flush.zero_()
            self._start.record()
            launch()
            self._stop.record()
            host_was_late = self._start.query()
            self._stop.synchronize()
            if not host_was_late:
                return float(self._start.elapsed_time(self._stop)) * 1e3
        raise RuntimeError("the host could not queue the launch ahead of the device")

    def measure(
        self,
        launch: Callable[[], object],
        samples: int = SAMPLES,
        warmup: int = WARMUP,
        rest_s: float = REST_S,
    ) -> list[float]:
        """One measurement: rest, warm up, then take the samples."""
        torch.cuda.synchronize()
        time.sleep(rest_s)
        return [self.sample(launch) for _ in range(warmup + samples)][warmup:]


def relative_error(out: torch.Tensor, reference: torch.Tensor) -> float:
    """||out - reference|| / ||reference|| in float64; NaN if any element is NaN."""
    return float(torch.linalg.vector_norm(out - reference) / torch.linalg.vector_norm(reference))
