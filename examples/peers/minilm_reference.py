"""Writes the tokens and embeddings that sentence-transformers gives, for `minilm --check`."""

import argparse
import json
from importlib.metadata import version
from pathlib import Path

from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found]

TEXTS = [
    "A cat sleeps on the sofa.",
    "",
    "Tiles keep a matrix product's operands in shared memory, so that each is read from DRAM once "
    "and used many times.",
    "  Crème brûlée,\tSTRASSE & 東京 🙂 [SEP] unaffordable\n",
    # Longer than the model's limit.
    " ".join(f"In week {week} the river rose again." for week in range(40)),
    "How far is the Moon from the Earth, and how long does light take?",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()

    model = SentenceTransformer(options.model, device="cpu").float()
    cases = [
        {
            "text": text,
            "ids": model.preprocess([text])["input_ids"][0].tolist(),
            "embedding": [round(value, 6) for value in embedding.tolist()],
        }
        for text, embedding in zip(TEXTS, model.encode(TEXTS), strict=True)
    ]
    packages = ["sentence-transformers", "transformers", "torch"]
    origin = (
        f"Written by examples/peers/{Path(__file__).name} from {options.model}, in f32 on a CPU "
        f"as one padded batch, with {', '.join(f'{name} {version(name)}' for name in packages)}."
    )
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    options.output.write_text(f'{{"origin":{json.dumps(origin)},\n"cases":[\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
