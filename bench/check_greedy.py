#!/usr/bin/env python3
"""Compares greedy tokens from three workers with transformers' on a Hugging Face checkpoint."""

# mypy: allow-untyped-calls

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Baton, even_split

PROMPTS = [
    "In a relay race, the baton is",
    "The capital of France is",
    "def fibonacci(n):",
    "Once upon a time, in a village by the sea,",
    "Water boils at",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("-n", type=int, default=64)
    arguments = parser.parse_args()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.checkpoint)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.checkpoint, dtype=torch.float32
    )
    baton = Baton()
    layers = baton.layer_count(arguments.checkpoint)
    cluster = baton.cluster(arguments.checkpoint, even_split(layers, 3))
    all_equal = True
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt")
        whole = model.generate(**ids, max_new_tokens=arguments.n, do_sample=False)[0].tolist()
        given, expected = whole[: ids.input_ids.shape[1]], whole[ids.input_ids.shape[1] :]
        reply = baton("run", cluster, "--tokens", ",".join(map(str, given)), "-n", len(expected))
        equal = list(map(int, reply.split())) == expected
        all_equal &= equal
        print(f"{'equal' if equal else 'DIFFERENT'} over {len(expected)} tokens: {prompt}")
    if not all_equal:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
