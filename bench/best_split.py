#!/usr/bin/env python3
"""Runs the planner's choice and other splits on two mismatched one-core nodes, and compares them.

The second node is slowed by three busy processes on its core, or reached through RELAY, a program
that takes a port to listen on, a port to forward to, a one-way delay in ms and a rate in Mbit/s.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from harness import Baton, Table, two_cores
from relay import behind_relay, running


def splits(nodes: list[Table], layers: int, step: int) -> Iterator[tuple[str, list[Table]]]:
    """Each node alone, and both in either order with a cut at every `step` layers."""
    for first, second, (one, other) in (("A", "B", nodes), ("B", "A", nodes[::-1])):
        yield f"{first} 0:{layers}", [{**one, "layers": f"0:{layers}"}]
        for cut in range(step, layers, step):
            pins = [{**one, "layers": f"0:{cut}"}, {**other, "layers": f"{cut}:{layers}"}]
            yield f"{first} 0:{cut}, {second} {cut}:{layers}", [*pins]


def compare(baton: Baton, nodes: list[Table], options: argparse.Namespace) -> None:
    prompt, gen, streams = options.prompt_tokens, options.gen_tokens, options.streams

    def report(name: str, listed: list[Table]) -> float | None:
        sizes = {"seq": prompt, "gen": gen, "context": prompt + gen, "streams": streams}
        cluster = baton.cluster(options.model, listed, **sizes)
        try:
            stages = json.loads(baton("plan", cluster, "--json"))["stages"]
        except SystemExit:  # it does not fit
            return None
        if not name:
            letter = {node["addr"]: "AB"[i] for i, node in enumerate(nodes)}
            parts = [f"{letter[s['addr']]} {s['layers'][0]}:{s['layers'][1]}" for s in stages]
            name = "Chosen: " + ", ".join(parts)
        figures = baton.bench(cluster, prompt, gen, streams)
        prefill, decode = (figures[f"{phase}_tokens_per_second"] for phase in ("prefill", "decode"))
        seconds: float = streams * (prompt / prefill + gen / decode)
        print(f"| {name} | {prefill:.1f} | {decode:.1f} | {seconds:.2f} |", flush=True)
        return seconds

    print("| Split | Prefill/s | Decode/s | Seconds |\n|---|--:|--:|--:|")
    chosen = report("", nodes)
    others = splits(nodes, baton.layer_count(options.model), options.step)
    timings = [report(name, listed) for name, listed in others]
    best = min(seconds for seconds in timings if seconds is not None)
    assert chosen is not None
    print(f"\nThe chosen plan takes {chosen / best:.2f} times as long as the best of the others.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay", help="slow the second node's link, not its core")
    parser.add_argument("--link", default="15 100", help="the relay's delay and rate")
    parser.add_argument("--cap", type=float, help="the first node's RAM, as a share of the model")
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--gen-tokens", type=int, default=48)
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--step", type=int, default=4)
    options = parser.parse_args()
    baton = Baton()
    with ExitStack() as stack:
        cores = two_cores()
        fast, slow = (stack.enter_context(baton.worker(core))[0] for core in cores)
        if options.relay:
            slow = stack.enter_context(behind_relay(options.relay, slow, options.link))
        else:
            for _ in range(3):
                spin = [sys.executable, "-c", "while True: pass"]
                stack.enter_context(running("taskset", "-c", cores[1], *spin))
        time.sleep(0.5)
        cap = (
            {"max_ram_gb": options.cap * options.model.stat().st_size / 1e9} if options.cap else {}
        )
        compare(baton, [{"addr": fast, **cap}, {"addr": slow}], options)


if __name__ == "__main__":
    main()
