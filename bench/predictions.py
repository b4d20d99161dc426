#!/usr/bin/env python3
"""Sets the planner's predicted prefill and decode times beside measured ones."""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from harness import Baton, Table, even_split, two_cores


def compare(baton: Baton, model: Path, nodes: list[Table], options: argparse.Namespace) -> str:
    prompt, gen, streams = options.prompt_tokens, options.gen_tokens, options.streams
    cluster = baton.cluster(
        model, nodes, seq=prompt, gen=gen, context=prompt + gen, streams=streams
    )
    plan = json.loads(baton("plan", cluster, "--json"))
    runs = [baton.bench(cluster, prompt, gen, streams) for _ in range(options.rounds)]
    cells = []
    for phase, predicted in (
        ("prefill", prompt / plan["seconds_to_first_token"]),
        ("decode", plan["tokens_per_second"]),
    ):
        measured = median(run[f"{phase}_tokens_per_second"] for run in runs)
        cells.append(f"{predicted:.1f} | {measured:.1f} | {measured / predicted - 1:+.0%}")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--gen-tokens", type=int, default=64)
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    baton = Baton()
    print("| Model | Nodes | Prefill/s predicted | Measured | Error in time ", end="")
    print("| Decode/s predicted | Measured | Error in time |\n|---|---|--:|--:|--:|--:|--:|--:|")
    with ExitStack() as stack:
        cores = two_cores()
        pinned = [stack.enter_context(baton.worker(core))[0] for core in cores]
        for model in options.models:
            halves = even_split(baton.layer_count(model), 2)
            two = [half | {"addr": address} for half, address in zip(halves, pinned, strict=True)]
            clusters: dict[str, list[Table]] = {"1 of 2 cores": [{"threads": 2}], "2 of 1": [*two]}
            for name, nodes in clusters.items():
                print(
                    f"| {model.stem} | {name} | {compare(baton, model, nodes, options)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
