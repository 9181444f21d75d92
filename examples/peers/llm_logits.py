"""Compares the logits of examples/llm with transformers', on seeded models of the real shapes.

Both compute in bf16. Each is measured against transformers in f32, and our error may be at most
half as large again as theirs. The logits are those after each prompt, and after three decoding
steps of the whole batch and of one prompt alone.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Qwen3Config
from transformers.utils import logging

LLAMA3_ROPE = {
    "rope_type": "llama3", "rope_theta": 500000.0, "factor": 32.0, "low_freq_factor": 1.0,
    "high_freq_factor": 4.0, "original_max_position_embeddings": 8192,
}  # fmt: skip
SIZES = (
    "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
    "num_key_value_heads", "head_dim",
)  # fmt: skip
# The class, the sizes, and whether the embeddings are tied.
MODELS = {
    "1b": (LlamaConfig, (128256, 2048, 8192, 16, 32, 8, 64), True),
    "8b": (LlamaConfig, (128256, 4096, 14336, 32, 32, 8, 128), False),
    "qwen3": (Qwen3Config, (151936, 1024, 3072, 28, 16, 8, 128), True),
    "tiny": (LlamaConfig, (512, 128, 256, 2, 4, 2, 32), True),
}
LENGTHS = (1024, 300, 7)
SLACK = 1.5


def build(name: str) -> Any:
    kind, sizes, is_tied = MODELS[name]
    rope = {"rope_parameters": dict(LLAMA3_ROPE)} if kind is LlamaConfig and is_tied else {}
    shape = dict(zip(SIZES, sizes, strict=True))
    config = kind(**shape, **rope, tie_word_embeddings=is_tied, max_position_embeddings=131072)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for weight in model.parameters():
        if weight.ndim == 1:  # Norms start as ones, which would hide a mix-up.
            weight.data.uniform_(0.5, 1.5)
    return model


def ours(program: Path, model: Any, questions: list[dict[str, Any]]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, max_shard_size="1GB")
        command = [str(program), "--logits", folder]
        run = subprocess.run(command, input=json.dumps(questions).encode(), stdout=subprocess.PIPE)
    if run.returncode != 0:
        sys.exit(f"{program} failed")
    return json.loads(run.stdout)


@torch.no_grad()
def theirs(model: Any, sequences: list[list[int]]) -> torch.Tensor:
    outputs = (model(torch.tensor([ids]), use_cache=False, logits_to_keep=1) for ids in sequences)
    return torch.cat([output.logits[0].float() for output in outputs])


def cases(questions: Any, replies: Any) -> Iterator[tuple[str, list[int], list[float]]]:
    """Each row of our logits, with a label and the tokens that led to it."""
    for question, reply in zip(questions, replies, strict=True):
        prompts = question["prompts"]
        for prompt, answer, logits in zip(prompts, reply["answers"], reply["logits"], strict=True):
            label = f"{len(prompts)} | {len(prompt)} | {len(answer) - 1}"
            yield label, prompt + answer[:-1], logits


def agrees(name: str, model: Any, questions: Any, replies: Any) -> bool:
    labels, sequences, logits = map(list, zip(*cases(questions, replies), strict=True))
    rounded = theirs(model, sequences)
    exact = theirs(model.float(), sequences)
    our_errors, their_errors = (
        (found - exact).norm(dim=1) / exact.norm(dim=1) for found in (torch.tensor(logits), rounded)
    )
    for label, our_error, their_error in zip(labels, our_errors, their_errors, strict=True):
        print(f"| {name} | {label} | {our_error:.4f} | {their_error:.4f} |", flush=True)
    return bool((our_errors <= SLACK * their_errors).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of llm-bench")
    parser.add_argument("models", nargs="+", choices=MODELS)
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"there is no {options.program}; cargo build --release -p tile-kernel-llm")
    logging.disable_progress_bar()
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")

    models = {name: build(name) for name in options.models}
    vocabulary = min(model.config.vocab_size for model in models.values())
    prompts = [torch.randint(vocabulary, (length,)).tolist() for length in LENGTHS]
    batches = [*(([prompt], 1) for prompt in prompts), (prompts, 4), (prompts[:1], 4)]
    questions = [{"prompts": batch, "tokens": tokens} for batch, tokens in batches]
    # Most of the time goes on saving and on compiling, so the models take it together.
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda model: ours(options.program, model, questions), models.values())
        replies = dict(zip(models, runs, strict=True))

    print("| model | batch | prompt | steps | our relative error | transformers' in bf16 |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    wrong = [name for name in models if not agrees(name, models[name], questions, replies[name])]
    if wrong:
        sys.exit(f"the logits disagree for {', '.join(wrong)}")
    print("the logits agree")


if __name__ == "__main__":
    main()
