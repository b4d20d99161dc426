#!/usr/bin/env python3
"""Times `baton bench` on one node beside llama.cpp at its best settings, taking turns.

The first round tries each of llama.cpp's settings, and later rounds only the best. Each cell is the
median of baton's tokens a second, then llama.cpp's, then their ratio.
"""

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from harness import BUILD, Baton, output_of
from peer import Load

Rates = tuple[float, float]


def settings_for(load: Load) -> list[str]:
    if load.gen == 0:  # its warm-up is the whole prompt, which baton does not get either
        batches = (256, 512) if load.prompt > 256 else (256,)
        return [f"-fa {fa} -ub {ub} -lm none --no-warmup" for fa in ("on", "off") for ub in batches]
    if load.streams > 1:
        return [f"-fa {fa} {unified}" for fa in ("on", "off") for unified in ("", "-kvu")]
    modes = ("none",) if load.prompt > 1 else ("none", "mmap")
    return [f"-fa {fa} -lm {mode}" for fa in ("on", "off") for mode in modes]


def compare(options: argparse.Namespace, baton: Baton, model: Path, load: Load) -> str:
    cluster = baton.cluster(model, [{"device": "cpu", "threads": options.threads}])
    settings = settings_for(load)
    rounds: list[Rates] = []
    for _ in range(options.rounds):
        if options.limits:
            print(output_of(BUILD / "bench/limits", options.threads), end="", file=sys.stderr)
        ours = load.own_rate(baton, cluster)
        theirs, best = max(
            (load.peer_rate(options.llama, model, "-t", options.threads, *words.split()), words)
            for words in settings
        )
        settings = [best]
        rounds.append((ours, theirs))
        print(f"{model.stem}, {load}: {ours:.1f}, {theirs:.1f} with {best}", file=sys.stderr)
    ours, theirs = (median(side) for side in zip(*rounds, strict=True))
    return f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of its programs")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--gen-tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limits", action="store_true", help="measure them before each turn")
    names = ["prefill", "decode", "streams", "deep"]
    parser.add_argument("--measure", nargs="+", choices=names, default=names[:2])
    options = parser.parse_args()
    loads = {
        "prefill": Load(options.prompt_tokens),
        "decode": Load(1, options.gen_tokens),
        "streams": Load(16, options.gen_tokens // 2, 8),
        "deep": Load(8192, options.gen_tokens // 2),
    }
    print("| Model |" + "".join(f" {name} | llama.cpp | Ratio |" for name in options.measure))
    print("|---|" + "--:|" * 3 * len(options.measure))
    baton = Baton()
    for model in options.models:
        cells = [compare(options, baton, model, loads[name]) for name in options.measure]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
