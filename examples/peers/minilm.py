"""Times PyTorch eager on the work that `minilm --bench` timed, and checks both sides' results.

PyTorch is given every advantage short of a graph or a compiler: fused attention, no mask, no
pooler layer, and ids that are a tensor already.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import BertModel

# Each precision's type, and the cosine with the f32 embeddings that it must reach.
PRECISIONS = {"F32": (torch.float32, 0.9999), "F16": (torch.float16, 0.999)}


def embed(model: BertModel, ids: torch.Tensor) -> torch.Tensor:
    """From ids on the host to embeddings on the host. No sentence is padded."""
    tokens = model(input_ids=ids.to(model.device)).last_hidden_state
    return torch.nn.functional.normalize(tokens.mean(dim=1, dtype=torch.float32)).cpu()


def median_us(model: BertModel, ids: torch.Tensor, warmup: int, samples: int) -> float:
    times = []
    for _ in range(warmup + samples):
        start = time.perf_counter()
        embed(model, ids)
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[warmup:])


def least_cosine(embeddings: torch.Tensor, reference: torch.Tensor) -> float:
    return float(torch.cosine_similarity(embeddings.double(), reference.double()).min())


def compare(exact: BertModel, ours: dict[str, Any]) -> list[dict[str, Any]]:
    model = copy.deepcopy(exact).to(PRECISIONS[ours["precision"]][0])
    rows = []
    for workload in ours["workloads"]:
        ids = torch.tensor(workload["ids"])
        eager_us = median_us(model, ids, ours["warmup"], ours["samples"])
        reference = embed(exact, ids)
        row = {
            "id": workload["id"],
            "tile_kernel_us": workload["median_us"],
            "torch_us": eager_us,
            "speedup": eager_us / workload["median_us"],
            "tile_kernel_cosine": least_cosine(torch.tensor(workload["embeddings"]), reference),
            "torch_cosine": least_cosine(embed(model, ids), reference),
        }
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="what `minilm --bench` wrote")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    exact = BertModel.from_pretrained(
        options.model, dtype=torch.float32, attn_implementation="sdpa", add_pooling_layer=False
    )
    exact = exact.to(options.device).eval()
    ours = json.loads(options.ours.read_text())
    with torch.inference_mode():
        rows = compare(exact, ours)
    setting = {"device": ours["device"], "precision": ours["precision"], "torch": torch.__version__}
    print(json.dumps({**setting, "workloads": rows}, indent=2))

    least = PRECISIONS[ours["precision"]][1]
    if not all(row["tile_kernel_cosine"] >= least for row in rows):
        sys.exit(f"an embedding misses a cosine of {least}; check that both ran the same model")


if __name__ == "__main__":
    main()
