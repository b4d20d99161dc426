#!/usr/bin/env python3
"""Times prefill and decode through `baton serve` beside `baton bench`, taking turns."""

import argparse
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import Baton, Server


def reply_times(server: Server, prompt: int, gen: int, streams: int) -> list[list[float]]:
    """For each stream, the seconds from the start to each of its tokens."""

    def run(tokens: list[int]) -> list[float]:
        fields = {"max_tokens": gen, "temperature": 0, "ignore_eos": True, "stream": True}
        times = []
        for chunk in server.completion(prompt=tokens, **fields):
            times.append(time.perf_counter() - start)
            usage = chunk["usage"]
        assert usage["completion_tokens"] == gen
        # A token that completes no character has no chunk, and is timed by the finish.
        return (times + times[-1:] * gen)[:gen]

    prompts = [random.choices(range(256), k=prompt) for _ in range(streams)]
    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        return list(pool.map(run, prompts))


def http_rates(server: Server, prompt: int, gen: int, streams: int) -> tuple[float, float]:
    """Prefill alone, then decode while every stream is decoding, which is what bench times."""
    prefill = max(times[0] for times in reply_times(server, prompt, 1, streams))
    replies = reply_times(server, prompt, gen, streams)
    begin, end = max(times[0] for times in replies), min(times[-1] for times in replies)
    if begin >= end:
        raise SystemExit("a reply ended before the last began: raise --gen-tokens")
    tokens = sum(begin < moment <= end for times in replies for moment in times)
    return prompt * streams / prefill, tokens / (end - begin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a cluster file, or a GGUF to run on one node")
    parser.add_argument("--prompt-tokens", type=int, default=1024)
    parser.add_argument("--gen-tokens", type=int, default=128)
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    prompt, gen, streams = arguments.prompt_tokens, arguments.gen_tokens, arguments.streams

    baton = Baton()
    cluster = arguments.source
    if cluster.suffix == ".gguf":
        cluster = baton.cluster(cluster, [{}], context=prompt + gen, seq=prompt, gen=gen)
    else:
        # The cluster's workers hold the user's own key.
        baton.env["XDG_CONFIG_HOME"] = os.getenv("XDG_CONFIG_HOME", str(Path.home() / ".config"))
    rounds = []
    for _ in range(arguments.rounds):
        direct = baton.bench(cluster, prompt, gen, streams)
        with baton.serve(cluster, "--streams", streams, "--no-speculation") as server:
            rounds.append((direct, http_rates(server, prompt, gen, streams)))
    print("| Tokens/s | `baton bench` | HTTP | Ratio |\n|---|--:|--:|--:|")
    for column, phase in enumerate(("prefill", "decode")):
        bench = median(direct[f"{phase}_tokens_per_second"] for direct, _ in rounds)
        http = median(served[column] for _, served in rounds)
        print(f"| {phase} | {bench:.1f} | {http:.1f} | {http / bench:.2f} |")


if __name__ == "__main__":
    main()
