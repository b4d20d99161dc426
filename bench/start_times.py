#!/usr/bin/env python3
"""Times the way to the first token on two one-core nodes that lack the model, beside llama.cpp RPC.

Each node is behind its own relay. Both programs start with empty caches, and then again with new
servers and the caches of the first start. A time is that of the whole command.

A virtual machine may give its free memory back, and is then slow to use it again. --touch-gb uses
and frees that much just before each program starts.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
from harness import Baton, even_split, free_addresses, output_of, two_cores
from relay import LINKS, behind_relay, relay_command, running


def timed(work: Callable[[], object], touch_gb: float) -> float:
    np.ones(int(touch_gb * 1e9), np.uint8)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def own_start(
    baton: Baton, options: argparse.Namespace, fronts: list[str]
) -> tuple[float, list[dict[str, float]]]:
    """The seconds, and the bytes that each node received with the seconds that those took."""
    with ExitStack() as stack:
        nodes = even_split(baton.layer_count(options.model), 2)
        for node, core, front in zip(nodes, two_cores(), fronts, strict=True):
            cache = baton.folder / f"node {core}"
            address = stack.enter_context(baton.worker(core, "--cache-dir", cache))[0]
            stack.enter_context(
                running(*relay_command(options.relay, front, address, LINKS[options.link]))
            )
            node.update(addr=front, ckpt_dir=str(cache / "none"))
        time.sleep(0.5)
        cluster = baton.cluster(options.model, nodes, context=512)
        baton("plan", cluster)  # measures the nodes, once
        seconds = timed(lambda: baton("run", cluster, "--prompt", "a", "-n", 1), options.touch_gb)
        status = json.loads(baton("status", cluster, "--json"))
    return seconds, [node["weights_received"] for node in status["nodes"]]


def peer_start(options: argparse.Namespace, caches: Path) -> float:
    with ExitStack() as stack:
        fronts = []
        for core, server in zip(two_cores(), free_addresses(2), strict=True):
            listen = ["-H", "127.0.0.1", "-p", server.split(":")[1], "-t", 1, "-c"]
            command = ["taskset", "-c", core, options.llama / "ggml-rpc-server", *listen]
            stack.enter_context(running("env", f"LLAMA_CACHE={caches / str(core)}", *command))
            fronts.append(
                stack.enter_context(behind_relay(options.relay, server, LINKS[options.link]))
            )
        time.sleep(0.5)
        words = ["-m", options.model.resolve(), "--rpc", ",".join(fronts), "-ngl", 99, "-fa", "on"]
        counts = ["-ts", "8/9", "-t", 1, "-p", 0, "-n", 1, "-r", 1, "--no-warmup"]
        return timed(
            lambda: output_of(options.llama / "llama-bench", *words, *counts), options.touch_gb
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay", required=True, help="as for two_nodes.py")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of its programs")
    parser.add_argument("--link", choices=LINKS, default="gigabit")
    parser.add_argument("--touch-gb", type=float, default=0)
    options = parser.parse_args()
    baton, fronts = Baton(), free_addresses(2)
    link_rate = float(LINKS[options.link].split()[1]) * 1e6 / 8
    print("| Start | Received, MB | Of a link's rate | baton, s | llama.cpp RPC, s | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, rounds in (("Cold", 1), ("Warm", 3)):
        turns = [
            (own_start(baton, options, fronts), peer_start(options, baton.folder))
            for _ in range(rounds)
        ]
        ours, theirs = median(turn[0][0] for turn in turns), median(turn[1] for turn in turns)
        received = [node for turn in turns for node in turn[0][1] if node["bytes"]]
        sizes = " + ".join(f"{node['bytes'] / 1e6:.0f}" for node in received) or "0"
        share = min((node["bytes"] / node["seconds"] / link_rate for node in received), default=0)
        print(
            f"| {name} | {sizes} | {share:.1%} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
