#!/usr/bin/env python3
"""Keeps a server on two one-core nodes under load, and shows how much each stage computes."""

import argparse
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import Baton, Server, two_cores
from relay import behind_relay


def busy_seconds(server: Server) -> list[float]:
    with server.request("/metrics") as response:
        found = re.findall(r"stage_busy_seconds_total\{.*\} (\S+)", response.read().decode())
    return [float(seconds) for seconds in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay", required=True)
    parser.add_argument("--link", default="0.15 940", help="the relay's delay and rate")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--gen-tokens", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    baton = Baton()
    with ExitStack() as stack:
        nodes = []
        for core in two_cores():
            worker = stack.enter_context(baton.worker(core))[0]
            front = stack.enter_context(behind_relay(options.relay, worker, options.link))
            nodes.append({"addr": front})
        prompt, gen = options.prompt_tokens, options.gen_tokens
        sizes = {"seq": prompt, "gen": gen, "context": prompt + 2 * gen, "streams": options.streams}
        cluster = baton.cluster(options.model, nodes, **sizes)
        server = stack.enter_context(baton.serve(cluster))
        warm_up = options.seconds / 3
        end = time.monotonic() + warm_up + options.seconds

        def client(seed: int) -> None:
            draw = random.Random(seed)
            while time.monotonic() < end:
                ids, count = (
                    draw.choices(range(300), k=prompt),
                    draw.randint(gen // 2, gen * 3 // 2),
                )
                for _ in server.completion(
                    prompt=ids, max_tokens=count, ignore_eos=True, stream=True
                ):
                    if time.monotonic() > end:
                        return

        with ThreadPoolExecutor(options.streams) as pool:
            clients = pool.map(client, range(options.streams))
            time.sleep(warm_up)
            before = busy_seconds(server)
            time.sleep(options.seconds)
            after = busy_seconds(server)
            print(baton("status", cluster))
            list(clients)
    for stage, (start, finish) in enumerate(zip(before, after, strict=True)):
        print(f"stage {stage} computed {(finish - start) / options.seconds:.0%} of the time")


if __name__ == "__main__":
    main()
