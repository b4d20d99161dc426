#!/usr/bin/env python3
"""Compares the logits of each family in tests/families with llama.cpp's.

The oracle is a command that takes a GGUF and token ids, and prints one line of llama.cpp's logits
for each position. An error is the relative RMS error that three positions in four stay under, as
elsewhere a near tie between experts may fall the other way. Two programs that round their inputs
to bytes soon round differently, so in Q8_0 each is compared with llama.cpp's logits in F32.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import BUILD, Logits, output_of, parse_logits

TOOL = BUILD / "tests/families/family_tool"
RECORDS = Path(__file__).parent.parent / "tests/families/oracle"
TOLERANCE = 0.01
QUANTISED_TOLERANCE = 1.5  # times llama.cpp's own error


def errors_of(actual: Logits, expected: Logits) -> tuple[float, float]:
    """The usual one, and the worst position's."""
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return float(np.quantile(errors, 0.75)), float(errors.max())


def both_logits(oracle: str, model: Path, tokens: list[str]) -> tuple[Logits, Logits]:
    ours = parse_logits(output_of(TOOL, "logits", model, *tokens))
    return ours, parse_logits(output_of(oracle, model, *tokens))


def compare(oracle: str, model: Path, tokens: list[str], quantised: Path | None = None) -> bool:
    ours, expected = both_logits(oracle, model, tokens)
    usual, worst = errors_of(ours, expected)
    row, passed = f"| {model.stem} | {usual:.1e} | {worst:.1e} |", usual < TOLERANCE
    if quantised:
        own, peer = (errors_of(one, expected)[0] for one in both_logits(oracle, quantised, tokens))
        row += f" {own:.3f} | {peer:.3f} |"
        passed &= own < QUANTISED_TOLERANCE * peer
    print(row, flush=True)
    return passed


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
    print(
        "| Model | Error | At the worst position | In Q8_0 | llama.cpp's |\n|---|--:|--:|--:|--:|"
    )
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for family in families:
            model, quantised = (Path(folder) / f"{name}.gguf" for name in (family, "quantised"))
            output_of(TOOL, "write", family, "F32", model)
            output_of(TOOL, "write", family, "Q8_0", quantised)
            if arguments.record:
                record(arguments.oracle, model, tokens, "-".join([family, *length]))
            passed &= compare(arguments.oracle, model, tokens, quantised)
    for model in arguments.models:
        passed &= compare(arguments.oracle, model, [str(int(token) % 100) for token in tokens])
    if not passed:
        raise SystemExit("outside the tolerances")


if __name__ == "__main__":
    main()
