"""Writes random blocks of each type, each followed by what the `gguf` package makes of them.

pip install gguf==0.19.0; python3 ops/tests/gguf/make.py
"""

from pathlib import Path

import gguf
import numpy as np

WEIGHTS = 1024
# The offsets of the `f16`s in a block, which random bytes would make infinite.
HALVES = {"Q8_0": [0], "Q4_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}


def main() -> None:
    random = np.random.default_rng(0)
    for name, offsets in HALVES.items():
        kind = gguf.GGMLQuantizationType[name]
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (WEIGHTS // length, size), dtype=np.uint8)
        for offset in offsets:
            scales = random.normal(0, 1e-3, (len(blocks), 1)).astype("<f2")
            blocks[:, offset : offset + 2] = scales.view(np.uint8)
        weights = gguf.dequantize(blocks, kind).astype("<f4")
        Path(__file__).with_name(f"{name}.bin").write_bytes(blocks.tobytes() + weights.tobytes())


if __name__ == "__main__":
    main()
