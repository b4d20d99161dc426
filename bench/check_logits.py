#!/usr/bin/env python3
"""Compares each architecture's logits with llama.cpp's, and splits with the unsplit run.

The oracle is a command that takes a GGUF and token ids, and prints one line of llama.cpp's logits
for each position.
"""

import argparse
import random
import struct
from pathlib import Path

import numpy as np
from harness import BUILD, Baton, even_split, output_of, parse_logits, relative_error

TOLERANCES = {"F16": 0.01, "Q4_K_M": 0.08}


def with_broken_rope(model: Path, architecture: str) -> Path | None:
    """A copy whose RoPE base is doubled, or None if the architecture has no RoPE."""
    key = f"{architecture}.rope.freq_base".encode()
    data = bytearray(model.read_bytes())
    if key not in data:
        return None
    value_at = data.index(key) + len(key) + 4  # past the value's type
    struct.pack_into("<f", data, value_at, 2 * struct.unpack_from("<f", data, value_at)[0])
    broken = model.with_suffix(".broken.gguf")
    broken.write_bytes(data)
    return broken


def check(baton: Baton, oracle: str, model: Path, architecture: str, kind: str) -> bool:
    tokens = random.Random(1).choices(range(320), k=300)
    expected = parse_logits(output_of(oracle, model, *tokens))
    layers = baton.layer_count(model)
    whole, *splits = (
        baton.logits(baton.cluster(model, even_split(layers, ranks)), tokens)
        for ranks in (1, 2, 3, 5)
    )
    error = relative_error(whole, expected)
    same = all(np.array_equal(split, whole) for split in splits)
    passed = error < TOLERANCES[kind] and same
    broken_text = "no RoPE"
    if broken := with_broken_rope(model, architecture):
        broken_error = relative_error(baton.logits(baton.cluster(broken, [{}]), tokens), expected)
        broken_text = f"{broken_error:.2f}"
        passed &= broken_error > TOLERANCES[kind]
    splits_text = "same bits" if same else "DIFFER"
    print(f"| {architecture} | {kind} | {error:.1e} | {broken_text} | {splits_text} |", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oracle", required=True)
    parser.add_argument("--llama-quantize", default="llama-quantize")
    arguments = parser.parse_args()
    baton = Baton()
    print(
        "| Model | Type | Error | With RoPE broken | 1, 2, 3 and 5 ranks |\n|---|---|--:|--:|---|"
    )
    passed = True
    for architecture in ("llama", "qwen2", "qwen3", "gpt2"):
        files = {kind: baton.folder / f"{architecture}-{kind}.gguf" for kind in TOLERANCES}
        output_of(BUILD / "bench/seeded_model", architecture, "F16", files["F16"])
        output_of(arguments.llama_quantize, files["F16"], files["Q4_K_M"], "Q4_K_M")
        for kind, model in files.items():
            passed &= check(baton, arguments.oracle, model, architecture, kind)
    if not passed:
        raise SystemExit(f"outside the tolerances {TOLERANCES}")


if __name__ == "__main__":
    main()
