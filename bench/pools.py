#!/usr/bin/env python3
"""Measures what a long prompt's arrival does to running streams, with pools and without.

Two one-core nodes serve either as a prefill and a decode pool or as one pipeline. The gaps between
the streams' tokens are compared from the prompt's arrival to its first token, and for as long
before it. The model needs a tokenizer.
"""

import argparse
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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


def p99_gap(streams: list[list[float]], begin: float, end: float) -> float:
    gaps = [b - a for times in streams for a, b in itertools.pairwise(times) if begin < b <= end]
    return 1000 * float(np.percentile(gaps, 99))


def measure(baton: Baton, options: argparse.Namespace, name: str, nodes: list[Table]) -> str:
    """Gives the reply to the long prompt."""
    draw = random.Random(1)
    tokens = range(baton.vocabulary(options.model))
    objective = {"streams": options.streams + 1, "context": options.prompt + 512}
    streams: list[list[float]] = [[] for _ in range(options.streams)]
    enough = Event()
    with (
        baton.serve(baton.cluster(options.model, nodes, **objective)) as server,
        ThreadPoolExecutor(options.streams) as clients,
    ):
        for times in streams:
            clients.submit(stream, server, draw.choices(tokens, k=16), times, enough)
        time.sleep(1 + options.quiet_seconds)
        arrival = time.perf_counter()
        prompt = draw.choices(tokens, k=options.prompt)
        chunks = server.completion(prompt=prompt, max_tokens=24, temperature=0, stream=True)
        first = next(chunks)
        answered = time.perf_counter()
        text = "".join(c["choices"][0]["text"] for c in [first, *chunks] if c["choices"])
        enough.set()
        pooled = server.metric("pooled_tokens_total")
    before = p99_gap(streams, arrival - options.quiet_seconds, arrival)
    during = p99_gap(streams, arrival, answered)
    print(
        f"{name}: p99 gap {before:.1f} ms before, {during:.1f} ms during "
        f"({during / before - 1:+.0%}); first token after {answered - arrival:.1f} s; "
        f"{pooled:.0f} tokens from the pool",
        flush=True,
    )
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--prompt", type=int, default=4096)
    parser.add_argument("--quiet-seconds", type=float, default=12)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    baton = Baton()
    with ExitStack() as stack:
        workers = [{"addr": stack.enter_context(baton.worker(core))[0]} for core in two_cores()]
        pools: list[Table] = [workers[0] | {"phase": "prefill"}, workers[1] | {"phase": "decode"}]
        pins = even_split(baton.layer_count(options.model), 2)
        pipeline: list[Table] = [node | pin for node, pin in zip(workers, pins, strict=True)]
        texts = {measure(baton, options, "pools", pools) for _ in range(options.turns)}
        texts.add(measure(baton, options, "one pipeline", pipeline))
    if len(texts) > 1 or "" in texts:
        raise SystemExit(f"the replies differ, or are empty: {texts}")
    print("The replies are the same.")


if __name__ == "__main__":
    main()
