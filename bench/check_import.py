#!/usr/bin/env python3
"""Checks `baton import` against transformers, with llama.cpp running the imported file.

Each case is a small random checkpoint; folders of real ones may be added. The error is the largest
difference in a logit, over the logits' standard deviation. Needs torch and transformers.
"""

# mypy: allow-untyped-calls

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TOLERANCE = 0.05  # llama.cpp keeps its cache in F16
POSITIONS = 48

SHAPE = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "vocab_size": 300,
}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 5000.0}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}
YARN = {"rope_type": "yarn", **SCALED}
LINEAR = {"rope_type": "linear", "factor": 4.0, "rope_theta": 5000.0}

CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", SHAPE),
    "llama, biases": ("llama", {**SHAPE, "attention_bias": True, "mlp_bias": True}),
    "llama, tied, wide heads": ("llama", {**SHAPE, "tie_word_embeddings": True, "head_dim": 64}),
    "llama, Llama 3 RoPE": ("llama", {**SHAPE, "rope_parameters": LLAMA3}),
    "llama, linear RoPE": ("llama", {**SHAPE, "rope_parameters": LINEAR}),
    "llama, YaRN": ("llama", {**SHAPE, "rope_parameters": YARN}),
    "mistral": ("mistral", {**SHAPE, "sliding_window": None}),
    "qwen2": ("qwen2", SHAPE),
    "qwen2, YaRN": ("qwen2", {**SHAPE, "rope_parameters": YARN}),
    "qwen3, tied": ("qwen3", {**SHAPE, "head_dim": 64, "tie_word_embeddings": True}),
    "gpt2": ("gpt2", {"n_embd": 128, "n_head": 4, "n_layer": 3, "vocab_size": 300}),
}


def save_random(model_type: str, settings: dict[str, Any], folder: Path) -> None:
    """Weights are of unit scale, since small ones hide a wrong attention."""
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, values in model.named_parameters():
        if values.dim() == 2:
            values.normal_(std=128**-0.5)
        else:
            values.normal_(mean=0 if name.endswith("bias") else 1, std=0.3)
    model.save_pretrained(folder, max_shard_size="500KB")


def use_older_rope_keys(folder: Path) -> bool:
    path = folder / "config.json"
    config = json.loads(path.read_text())
    rope = config.pop("rope_parameters", {"rope_type": "default"})
    if rope["rope_type"] == "default":
        return False
    path.write_text(
        json.dumps({**config, "rope_theta": rope.pop("rope_theta"), "rope_scaling": rope})
    )
    return True


def run(command: list[Any]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def agrees(name: str, folder: Path, tools: argparse.Namespace) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = torch.randint(model.config.vocab_size, (1, POSITIONS))
    expected = model(tokens).logits[0].numpy()
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch) / "model.gguf"
        run([tools.baton, "import", folder, "-o", gguf])
        command = [tools.llama_logits, gguf, *map(str, tokens[0].tolist())]
        lines = run(command).splitlines()
    error = float(np.abs(np.loadtxt(lines) - expected).max() / expected.std())
    print(f"{name:40} {error:.4f} {'ok' if error < TOLERANCE else 'DIFFERS'}", flush=True)
    return error < TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baton", default="build/baton")
    parser.add_argument("--llama-logits", required=True, help="prints logits for MODEL ID...")
    parser.add_argument("folders", nargs="*", type=Path)
    tools = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(1)
    torch.set_grad_enabled(False)

    results = []
    for name, (model_type, settings) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            save_random(model_type, settings, folder)
            results.append(agrees(name, folder, tools))
            if use_older_rope_keys(folder):
                results.append(agrees(f"{name}, older keys", folder, tools))
    results += [agrees(folder.name, folder, tools) for folder in tools.folders]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
