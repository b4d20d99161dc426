#!/usr/bin/env python3
"""Times baton beside llama.cpp RPC by layer on two one-core nodes, each behind its own relay.

RELAY takes a port to listen on, a port to forward to, a one-way delay in ms and a rate in Mbit/s.
Each side gets the best of its listed cuts for each measurement.
"""

import argparse
import json
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Baton, free_addresses, output_of, two_cores
from relay import LINKS, behind_relay, running

# Prompt tokens, generated tokens and streams.
MEASUREMENTS = {"prefill": (1024, 0, 1), "decode": (1, 64, 1), "decode, 8 streams": (16, 32, 8)}


def peer_rate(options: argparse.Namespace, servers: str, cut: int, sizes: tuple[int, ...]) -> float:
    prompt, gen, streams = sizes
    common = ["-m", options.model.resolve(), "--rpc", servers, "-ngl", 99, "-fa", "on", "-t", 1]
    common += ["-ub", options.peer_batch]
    rest = options.layers + 1 - cut  # llama.cpp counts the head as a layer
    if streams == 1:
        counts = ["-p", prompt if gen == 0 else 0, "-n", gen, "-r", 1, "-o", "json"]
        report = output_of(options.llama / "llama-bench", *common, "-ts", f"{cut}/{rest}", *counts)
        return float(json.loads(report)[0]["avg_ts"])
    counts = ["-c", 1024, "-npp", prompt, "-ntg", gen, "-npl", streams, "--output-format", "jsonl"]
    report = output_of(
        options.llama / "llama-batched-bench", *common, "-ts", f"{cut},{rest}", *counts
    )
    line = next(line for line in report.splitlines() if line.startswith("{"))
    return float(json.loads(line)["speed_tg"])


def own_rate(
    baton: Baton, options: argparse.Namespace, workers: list[str], cut: int, sizes: tuple[int, ...]
) -> float:
    pins = [f"0:{cut}", f"{cut}:{options.layers}"]
    nodes = [{"addr": address, "layers": pin} for address, pin in zip(workers, pins, strict=True)]
    figures = baton.bench(baton.cluster(options.model, nodes), *sizes)
    return figures["decode_tokens_per_second" if sizes[1] else "prefill_tokens_per_second"]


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
        for name, sizes in MEASUREMENTS.items():
            ours = max(own_rate(baton, options, workers, cut, sizes) for cut in options.cuts)
            theirs = max(
                peer_rate(options, ",".join(servers), cut, sizes) for cut in options.peer_cuts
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
