#!/usr/bin/env python3
"""Measures what a long prompt's arrival does to running streams, with pools and without.

Two one-core nodes serve either as a prefill and a decode pool or as one pipeline. The gaps between
the streams' tokens from the prompt's arrival to its first token are compared with those before it,
over all turns. With a separate server on each node they share only the hardware, which is the least
that pools could disturb them. The model needs a tokenizer.
"""

import argparse
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np
from harness import Baton, Server, Table, even_split, two_cores


def stream(server: Server, prompt: list[int], times: list[float], enough: Event) -> None:
    for _ in server.completion(
        prompt=prompt, max_tokens=4000, temperature=0, ignore_eos=True, stream=True
    ):
        times.append(time.perf_counter())
        if enough.is_set():
            return


@dataclass
class Case:
    nodes: list[Table]
    elsewhere: list[Table] | None = None  # of another server, which gets the prompt
    quiet: list[float] = field(default_factory=list)  # gaps, in ms
    during: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)  # for the prompt's first token, in s
    replies: set[str] = field(default_factory=set)

    def summary(self) -> str:
        cells = []
        for rank in (50, 99):
            quiet, during = (np.percentile(gaps, rank) for gaps in (self.quiet, self.during))
            cells.append(f"p{rank} gap {quiet:.1f} to {during:.1f} ms ({during / quiet - 1:+.0%})")
        return f"{', '.join(cells)}; first token after {np.median(self.waits):.1f} s"


def gaps_between(streams: list[list[float]], begin: float, end: float) -> list[float]:
    pairs = (pair for times in streams for pair in itertools.pairwise(times))
    return [1000 * (b - a) for a, b in pairs if begin < b <= end]


def measure(baton: Baton, options: argparse.Namespace, case: Case) -> None:
    draw = random.Random(1)
    tokens = range(baton.vocabulary(options.model))
    objective = {"streams": options.streams + 1, "context": options.prompt + 512}
    streams: list[list[float]] = [[] for _ in range(options.streams)]
    enough = Event()
    with ExitStack() as stack:

        def serve(nodes: list[Table]) -> Server:
            cluster = baton.cluster(options.model, nodes, **objective)
            return stack.enter_context(baton.serve(cluster))

        server = serve(case.nodes)
        target = serve(case.elsewhere) if case.elsewhere else server
        clients = stack.enter_context(ThreadPoolExecutor(options.streams))
        stack.callback(enough.set)
        for times in streams:
            clients.submit(stream, server, draw.choices(tokens, k=16), times, enough)
        time.sleep(2 + options.quiet_seconds)
        arrival = time.perf_counter()
        prompt = draw.choices(tokens, k=options.prompt)
        chunks = target.completion(prompt=prompt, max_tokens=24, temperature=0, stream=True)
        first = next(chunks)
        answered = time.perf_counter()
        reply = "".join(c["choices"][0]["text"] for c in [first, *chunks] if c["choices"])
    case.replies.add(reply)
    case.quiet += gaps_between(streams, arrival - options.quiet_seconds, arrival)
    case.during += gaps_between(streams, arrival, answered)
    case.waits.append(answered - arrival)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--prompt", type=int, default=4096)
    parser.add_argument("--quiet-seconds", type=float, default=30)
    parser.add_argument("--turns", type=int, default=4)
    options = parser.parse_args()
    baton = Baton()
    with ExitStack() as stack:
        a, b = ({"addr": stack.enter_context(baton.worker(core))[0]} for core in two_cores())
        front, back = even_split(baton.layer_count(options.model), 2)
        cases = {
            "pools": Case([a | {"phase": "prefill"}, b | {"phase": "decode"}]),
            "separate servers": Case([{**b}], [{**a}]),
            "one pipeline": Case([a | front, b | back]),
        }
        for _, case in itertools.product(range(options.turns), cases.values()):
            measure(baton, options, case)
    for name, case in cases.items():
        print(f"{name}: {case.summary()}")
    replies = set().union(*(case.replies for case in cases.values()))
    if len(replies) > 1 or "" in replies:
        raise SystemExit(f"the replies differ, or are empty: {replies}")
    print("The replies are the same.")


if __name__ == "__main__":
    main()
