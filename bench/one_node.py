#!/usr/bin/env python3
"""Times `baton bench` on one node beside llama-bench at its best settings, taking turns."""

import argparse
import itertools
import json
import os
from pathlib import Path
from statistics import median

from harness import Baton, output_of

Setting = tuple[str, ...]
PREFILL_SETTINGS = [
    ("-fa", attention, "-ub", batch)
    for attention, batch in itertools.product(("on", "off"), ("256", "512"))
]
DECODE_SETTINGS = [
    ("-fa", attention, "-lm", loading)
    for attention, loading in itertools.product(("on", "off"), ("mmap", "none"))
]


def compare(arguments: argparse.Namespace, phase: str) -> str:
    prompt, gen = (arguments.prompt_tokens, 0) if phase == "prefill" else (0, arguments.gen_tokens)

    def peer(setting: Setting) -> float:
        sizes = ["-t", arguments.threads, "-p", prompt, "-n", gen, "-r", 1, "-o", "json"]
        report = output_of(arguments.llama_bench, "-m", arguments.model.resolve(), *sizes, *setting)
        return float(json.loads(report)[0]["avg_ts"])

    baton = Baton()
    cluster = baton.cluster(arguments.model, [{"device": "cpu", "threads": arguments.threads}])
    best = max(PREFILL_SETTINGS if phase == "prefill" else DECODE_SETTINGS, key=peer)
    rounds = [
        (baton.bench(cluster, max(prompt, 1), gen)[f"{phase}_tokens_per_second"], peer(best))
        for _ in range(arguments.rounds)
    ]
    ours, theirs = (median(side) for side in zip(*rounds, strict=True))
    return f"| {phase} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} | `{' '.join(best)}` |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--llama-bench", default="llama-bench")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--gen-tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Tokens/s | baton | llama.cpp | Ratio | Its best settings |\n|---|--:|--:|--:|---|")
    for phase in ("prefill", "decode"):
        print(compare(arguments, phase), flush=True)


if __name__ == "__main__":
    main()
