"""Writes what transformers gives in f32, for the tests of examples/llm.

Into FOLDER go smollm2.json, and a tiny seeded Llama and Qwen3, each with its reference.json.
"""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, Qwen3Config

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES = [
    "Why is the sky blue?",
    "",
    "Translate into English: Crème brûlée, 東京 🙂\n",
    " ".join(f"In week {week} the river rose again." for week in range(28)) + " What next?",
]

# With so short a first context, Llama 3's scaling keeps some pairs, blends some and slows the rest.
LLAMA3_ROPE = {
    "rope_type": "llama3", "rope_theta": 1000.0, "factor": 8.0, "low_freq_factor": 1.0,
    "high_freq_factor": 4.0, "original_max_position_embeddings": 64,
}  # fmt: skip
TINY = {
    "vocab_size": 48, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 512,
    "initializer_range": 0.2,
}  # fmt: skip
# The answers to the last two cross the end of a page, and a widening of the page table.
TINY_LENGTHS = (1, 9, 62, 254)


@torch.no_grad()
def answer(model: Any, prompt: list[int], tokens: int, stride: int) -> dict[str, Any]:
    """The greedy answer, and every `stride`th logit of those behind its first and last tokens."""
    ids, logits = list(prompt), []
    for _ in range(tokens):
        logits.append(model(torch.tensor([ids]), logits_to_keep=1).logits[0, 0])
        ids.append(int(logits[-1].argmax()))
    first, last = ([round(x, 5) for x in logits[at][::stride].tolist()] for at in (0, -1))
    return {"prompt": prompt, "answer": ids[len(prompt) :], "first": first, "last": last}


def write(path: Path, stride: int, cases: list[dict[str, Any]]) -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ["transformers", "torch"])
    origin = f"Written by examples/peers/{Path(__file__).name}, in f32 on a CPU, with {packages}."
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    path.write_text(f'{{"origin":"{origin}",\n"stride":{stride},"cases":[\n{lines}\n]}}\n')


def write_tiny(folder: Path, config: Any, dtype: torch.dtype, shard_size: str) -> None:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    for weight in model.parameters():
        if weight.ndim == 1:  # Norms start as ones, which would hide a mix-up.
            weight.data.uniform_(0.5, 1.5)
    model.save_pretrained(folder, max_shard_size=shard_size)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = [torch.randint(config.vocab_size, (length,)).tolist() for length in TINY_LENGTHS]
    write(folder / "reference.json", 1, [answer(model, prompt, 6, 1) for prompt in prompts])


def write_smollm2(path: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    cases, stride = [], 251
    for message, tokens in zip(MESSAGES, [32, 2, 2, 2], strict=True):
        chat = [{"role": "user", "content": message}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        cases.append({"message": message, **answer(model, prompt, tokens, stride)})
    write(path, stride, cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    llama = LlamaConfig(**TINY, rope_parameters=LLAMA3_ROPE, tie_word_embeddings=True)
    write_tiny(folder / "llama", llama, torch.bfloat16, "1MB")
    write_tiny(folder / "qwen3", Qwen3Config(**TINY, head_dim=24), torch.float16, "24KB")
    write_smollm2(folder / "smollm2.json")


if __name__ == "__main__":
    main()
