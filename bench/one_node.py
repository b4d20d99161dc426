#!/usr/bin/env python3
"""Times `baton bench` on one node beside llama-bench at its best settings, taking turns.

The first round tries each of llama-bench's settings, and later rounds only each phase's best.
"""

import argparse
import json
import os
from pathlib import Path
from statistics import median

from harness import Baton, output_of

Setting = dict[str, str]  # llama-bench's options, each with a comma list of values
PHASES = ("prefill", "decode")


def best_of_peer(
    arguments: argparse.Namespace, model: Path, phase: str, setting: Setting
) -> tuple[float, Setting]:
    prompt, gen = (arguments.prompt_tokens, 0) if phase == "prefill" else (0, arguments.gen_tokens)
    words = ["-t", arguments.threads, "-p", prompt, "-n", gen, "-r", 1, "-o", "json"]
    if phase == "prefill":  # its warm-up is the whole prompt, which baton does not get either
        words += ["--no-warmup", "-lm", "none"]
    words += [word for option in setting.items() for word in option]
    report = json.loads(output_of(arguments.llama_bench, "-m", model.resolve(), *words))
    best = max(report, key=lambda run: run["avg_ts"])
    used = {
        "-fa": "on" if best["flash_attn"] else "off",
        "-ub": str(best["n_ubatch"]),
        "-lm": best["load_mode"],
    }
    return best["avg_ts"], {option: used[option] for option in setting}


def compare(arguments: argparse.Namespace, baton: Baton, model: Path) -> str:
    settings = {
        "prefill": {"-fa": "on,off", "-ub": "256,512" if arguments.prompt_tokens > 256 else "256"},
        "decode": {"-fa": "on,off", "-lm": "mmap,none"},
    }
    cluster = baton.cluster(model, [{"device": "cpu", "threads": arguments.threads}])
    rounds: dict[str, list[tuple[float, float]]] = {phase: [] for phase in PHASES}
    for _ in range(arguments.rounds):
        # Decode has a run of its own, as llama-bench decodes from an empty context.
        runs = {
            "prefill": baton.bench(cluster, arguments.prompt_tokens, 0),
            "decode": baton.bench(cluster, 1, arguments.gen_tokens),
        }
        for phase in PHASES:
            theirs, settings[phase] = best_of_peer(arguments, model, phase, settings[phase])
            rounds[phase].append((runs[phase][f"{phase}_tokens_per_second"], theirs))
    cells = [model.stem]
    for phase in PHASES:
        ours, theirs = (median(side) for side in zip(*rounds[phase], strict=True))
        cells += [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
    best = (" ".join(map(" ".join, settings[phase].items())) for phase in PHASES)
    return f"| {' | '.join(cells)} | `{'`; `'.join(best)}` |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--llama-bench", default="llama-bench")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--gen-tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Tokens/s | Prefill | llama.cpp | Ratio | Decode | llama.cpp | Ratio | Its settings |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    baton = Baton()
    for model in arguments.models:
        print(compare(arguments, baton, model), flush=True)


if __name__ == "__main__":
    main()
