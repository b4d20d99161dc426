#!/usr/bin/env python3
"""Times baton beside llama.cpp RPC by layer on two one-core nodes, each behind its own relay.

RELAY takes a port to listen on, a port to forward to, a one-way delay in ms and a rate in Mbit/s.
Each side gets the best of its listed cuts for each measurement.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Baton, free_addresses, two_cores
from peer import Load
from relay import LINKS, behind_relay, running

MEASUREMENTS = {"prefill": Load(1024), "decode": Load(1, 64), "decode, 8 streams": Load(16, 32, 8)}


def peer_rate(options: argparse.Namespace, servers: str, cut: int, load: Load) -> float:
    rest = options.layers + 1 - cut  # llama.cpp counts the head as a layer
    split = f"{cut}/{rest}" if load.streams == 1 else f"{cut},{rest}"
    words = ["--rpc", servers, "-ngl", 99, "-fa", "on", "-t", 1, "-ub", options.peer_batch]
    return load.peer_rate(options.llama, options.model, *words, "-ts", split)


def own_rate(
    baton: Baton, options: argparse.Namespace, workers: list[str], cut: int, load: Load
) -> float:
    pins = [f"0:{cut}", f"{cut}:{options.layers}"]
    nodes = [{"addr": address, "layers": pin} for address, pin in zip(workers, pins, strict=True)]
    return load.own_rate(baton, baton.cluster(options.model, nodes))


def compare(baton: Baton, options: argparse.Namespace, link: str) -> None:
    with ExitStack() as stack:
        workers: list[str] = []
        servers: list[str] = []
        for core in two_cores():
            (server,) = free_addresses(1)
            listen = ["-H", "127.0.0.1", "-p", server.split(":")[1], "-t", 1, "-c"]
            command = ["taskset", "-c", core, options.llama / "ggml-rpc-server", *listen]
            stack.enter_context(running("env", f"LLAMA_CACHE={baton.folder}", *command))
            worker = stack.enter_context(baton.worker(core))[0]
            for address, fronts in ((worker, workers), (server, servers)):
                fronts.append(
                    stack.enter_context(behind_relay(options.relay, address, LINKS[link]))
                )
        time.sleep(1)
        for name, load in MEASUREMENTS.items():
            ours = max(own_rate(baton, options, workers, cut, load) for cut in options.cuts)
            theirs = max(
                peer_rate(options, ",".join(servers), cut, load) for cut in options.peer_cuts
            )
            print(
                f"| {link} | {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay", required=True)
    parser.add_argument(
        "--llama", type=Path, required=True, help="the folder of llama.cpp's programs"
    )
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--cuts", type=int, nargs="+", default=[8, 10])
    parser.add_argument("--peer-cuts", type=int, nargs="+", default=[8])
    parser.add_argument("--peer-batch", type=int, default=64)
    options = parser.parse_args()
    baton = Baton()
    options.layers = baton.layer_count(options.model)
    print("| Link | Tokens/s | baton | llama.cpp RPC | Ratio |\n|---|---|--:|--:|--:|")
    for link in options.links:
        compare(baton, options, link)


if __name__ == "__main__":
    main()
