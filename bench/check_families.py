#!/usr/bin/env python3
"""Compares the logits of each family in tests/families with llama.cpp's.

The oracle is a command that takes a GGUF and token ids, and prints one line of llama.cpp's logits
for each position. An error is the relative RMS error that three positions in four stay under, as
elsewhere a near tie between experts may fall the other way.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import BUILD, output_of, parse_logits

TOOL = BUILD / "tests/families/family_tool"
RECORDS = Path(__file__).parent.parent / "tests/families/oracle"
TOLERANCES = {"F32": 0.01, "Q8_0": 0.15}


def compare(oracle: str, model: Path, tokens: list[str], label: str, tolerance: float) -> bool:
    expected = parse_logits(output_of(oracle, model, *tokens))
    ours = parse_logits(output_of(TOOL, "logits", model, *tokens))
    errors = np.linalg.norm(ours - expected, axis=1) / np.linalg.norm(expected, axis=1)
    usual = float(np.quantile(errors, 0.75))
    print(f"| {label} | {usual:.1e} | {errors.max():.1e} |", flush=True)
    return usual < tolerance


def record(oracle: str, model: Path, tokens: list[str], family: str) -> None:
    logits = parse_logits(output_of(oracle, model, *tokens))
    np.savetxt(RECORDS / f"{family}.txt", logits[3::4, :12], fmt="%.4f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oracle", required=True)
    parser.add_argument("--families", nargs="*", help="by default all")
    parser.add_argument("--models", nargs="*", type=Path, default=[], help="other GGUFs to compare")
    parser.add_argument("--record", action="store_true", help="keep the oracle's for the tests")
    parser.add_argument("--tokens", help="another length of prompt, recorded as FAMILY-TOKENS")
    arguments = parser.parse_args()
    length = [arguments.tokens] if arguments.tokens else []
    tokens = output_of(TOOL, "prompt", *length).split()
    families = output_of(TOOL, "list").split() if arguments.families is None else arguments.families
    print("| Model | Error | At the worst position |\n|---|--:|--:|")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for family in families:
            for kind, tolerance in TOLERANCES.items():
                model = Path(folder) / f"{family}-{kind}.gguf"
                output_of(TOOL, "write", family, kind, model)
                if arguments.record and kind == "F32":
                    record(arguments.oracle, model, tokens, "-".join([family, *length]))
                passed &= compare(arguments.oracle, model, tokens, f"{family} {kind}", tolerance)
    for model in arguments.models:
        few = [str(int(token) % 100) for token in tokens]
        passed &= compare(arguments.oracle, model, few, model.stem, TOLERANCES["F32"])
    if not passed:
        raise SystemExit(f"outside the tolerances {TOLERANCES}")


if __name__ == "__main__":
    main()
