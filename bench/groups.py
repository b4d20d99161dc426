#!/usr/bin/env python3
"""Times a group of two one-core nodes beside one such node, a pipeline and llama.cpp `-sm tensor`.

Then, on each link, it shows what the planner chooses and times both choices. RELAY is as for
two_nodes.py. llama.cpp's servers talk around a relay, so it is timed on loopback only.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import Baton, Table, even_split, free_addresses, two_cores
from peer import Load
from relay import LINKS, behind_relay, running

MEASUREMENTS = {"prefill": Load(1024), "decode": Load(1, 128)}


def medians(tasks: dict[str, Callable[[], float]], turns: int) -> dict[str, float]:
    rates = [{name: task() for name, task in tasks.items()} for _ in range(turns)]
    return {name: statistics.median(turn[name] for turn in rates) for name in tasks}


def layouts(workers: list[str], layers: int) -> dict[str, list[Table]]:
    stages = zip(workers, even_split(layers, len(workers)), strict=True)
    return {
        "group": [{"addr": address, "group": "both"} for address in workers],
        "pipeline": [{"addr": address, **pin} for address, pin in stages],
        "one node": [{"addr": workers[0]}],
    }


def own_rate(baton: Baton, model: Path, load: Load, nodes: list[Table]) -> float:
    return load.own_rate(baton, baton.cluster(model, nodes))


def own_tasks(
    baton: Baton, model: Path, workers: list[str], load: Load
) -> dict[str, Callable[[], float]]:
    found = layouts(workers, baton.layer_count(model))
    return {name: partial(own_rate, baton, model, load, nodes) for name, nodes in found.items()}


def beside_peer(baton: Baton, options: argparse.Namespace, workers: list[str]) -> None:
    with ExitStack() as stack:
        servers = free_addresses(2)
        for core, server in zip(two_cores(), servers, strict=True):
            listen = ["-H", "127.0.0.1", "-p", server.split(":")[1], "-t", 1]
            stack.enter_context(
                running("taskset", "-c", core, options.llama / "ggml-rpc-server", *listen)
            )
        time.sleep(1)
        words = ["--rpc", ",".join(servers), "-ngl", 99, "-fa", "on", "-t", 1, "-sm", "tensor"]
        for name, load in MEASUREMENTS.items():
            tasks = own_tasks(baton, options.model, workers, load)
            # The most that the two cores could do: one process, with nothing to exchange.
            tasks["two threads"] = partial(own_rate, baton, options.model, load, [{}])
            for batch in options.peer_batches if load.gen == 0 else options.peer_batches[:1]:
                tasks[f"llama.cpp -ub {batch}"] = partial(
                    load.peer_rate, options.llama, options.model, *words, "-ub", batch
                )
            rates = medians(tasks, options.turns)
            cells = [f"{k} {v:.1f} ({rates['group'] / v:.2f}x)" for k, v in rates.items()]
            print(f"{name}: {', '.join(cells)}", flush=True)


def check_choice(baton: Baton, options: argparse.Namespace, link: str, workers: list[str]) -> None:
    def plan(nodes: list[Table]) -> Table:
        figures: Table = json.loads(baton("plan", baton.cluster(options.model, nodes), "--json"))
        return figures

    found = layouts(workers, baton.layer_count(options.model))
    # Too little for one node, so that a pipeline is the other choice.
    cap = 0.75e-9 * plan(found["one node"])["stages"][0]["resident_bytes"]
    stages = plan([{"addr": address, "max_ram_gb": cap} for address in workers])["stages"]
    tasks = own_tasks(baton, options.model, workers, Load(16, 64))
    del tasks["one node"]
    cells = [
        f"{name} {rate:.1f} (predicted {plan(found[name])['tokens_per_second']:.1f})"
        for name, rate in medians(tasks, options.turns).items()
    ]
    choice = "group" if "members" in stages[0] else "pipeline"
    print(f"{link}: chooses a {choice}; decode: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay")
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("--peer-batches", type=int, nargs="+", default=[512, 64])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    baton = Baton()
    with ExitStack() as stack:
        workers = [stack.enter_context(baton.worker(core))[0] for core in two_cores()]
        if options.llama:
            beside_peer(baton, options, workers)
        check_choice(baton, options, "loopback", workers)
        for link, shape in LINKS.items() if options.relay else ():
            fronts = [stack.enter_context(behind_relay(options.relay, w, shape)) for w in workers]
            check_choice(baton, options, link, fronts)


if __name__ == "__main__":
    main()
