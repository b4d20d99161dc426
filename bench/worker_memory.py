#!/usr/bin/env python3
"""Fills the context on evenly split workers, and sets each one's peak memory beside its plan."""

import argparse
import json
import re
from contextlib import ExitStack
from pathlib import Path

from harness import Baton, even_split


def peak_resident_bytes(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def measure(arguments: argparse.Namespace, model: Path) -> None:
    baton = Baton()
    with ExitStack() as stack:
        pids = dict(stack.enter_context(baton.worker()) for _ in range(arguments.ranks))
        shares = even_split(baton.layer_count(model), arguments.ranks)
        nodes = [share | {"addr": address} for share, address in zip(shares, pids, strict=True)]
        cluster = baton.cluster(model, nodes, context=arguments.context, streams=arguments.streams)
        stages = json.loads(baton("plan", cluster, "--json"))["stages"]
        baton.bench(cluster, arguments.context - 16, 16, arguments.streams)
        for stage in stages:
            peak = peak_resident_bytes(pids[stage["addr"]])
            sizes = [stage[f"{kind}_bytes"] for kind in ("weight", "cache", "resident")] + [peak]
            cells = " | ".join(f"{size / 1e6:.0f}" for size in sizes)
            layers = ":".join(map(str, stage["layers"]))
            share = peak / stage["resident_bytes"]
            print(f"| {model.stem} | {layers} | {cells} | {share:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--ranks", type=int, default=3)
    parser.add_argument("--context", type=int, default=2048)
    parser.add_argument("--streams", type=int, default=1)
    arguments = parser.parse_args()
    print("| Model | Layers | Weights MB | Cache MB | Planned MB | Peak MB | Peak / planned |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for model in arguments.models:
        measure(arguments, model)


if __name__ == "__main__":
    main()
