#!/usr/bin/env python3
"""Times a trained model with and without speculation, on two one-core nodes behind relays."""

import argparse
import json
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from harness import Baton, Server, even_split, two_cores
from relay import behind_relay

PASSAGE = (
    "The lighthouse keeper, Tom, climbed the stairs each evening before the sun went down. He "
    "trimmed the wick, polished the great lens, and wrote the state of the weather in his book. "
    "Ships passed far out at sea, and none of the sailors ever saw his face. In winter the supply "
    "boat came only once a month, so Tom kept hens and grew onions behind a stone wall. When the "
    "light was finally made automatic, he moved to the village and found that he could not sleep "
    "without the sound of the waves."
)
PROMPTS = {
    "copy and edit": f"Original: {PASSAGE}\n\nThe same, with Tom changed to Ben: The lighthouse keeper, Ben,",
    "free prose": "The history of the bicycle begins",
}


def decode_rate(server: Server, prompt: str, temperature: float) -> tuple[float, str]:
    fields = {"max_tokens": 100, "temperature": temperature, "seed": 1, "ignore_eos": True}
    times, text, tokens = [], "", 0
    for chunk in server.completion(prompt=prompt, stream=True, **fields):
        times.append(time.perf_counter())
        text += "".join(choice["text"] for choice in chunk["choices"])
        tokens = (chunk.get("usage") or {}).get("completion_tokens", tokens)
    return (tokens - 1) / (times[-1] - times[0]), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--relay", required=True)
    parser.add_argument("--link", default="2 300", help="the relay's delay and rate")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    baton = Baton()
    results: dict[str, list[tuple[float, str]]] = {name: [] for name in PROMPTS}
    with ExitStack() as stack:
        nodes = even_split(baton.layer_count(options.model), 2)
        for node, core in zip(nodes, two_cores(), strict=False):
            worker = stack.enter_context(baton.worker(core))[0]
            node["addr"] = stack.enter_context(behind_relay(options.relay, worker, options.link))
        for flags in (["--no-speculation"], []):
            with baton.serve(baton.cluster(options.model, nodes), *flags) as server:
                for name, prompt in PROMPTS.items():
                    temperature = 0.8 if name == "free prose" else 0  # greedy prose repeats itself
                    runs = [decode_rate(server, prompt, temperature) for _ in range(options.rounds)]
                    results[name].append((median(rate for rate, _ in runs), runs[0][1]))
    print("| Prompt | Plain tokens/s | Speculating | Ratio | Same text |\n|---|--:|--:|--:|---|")
    for name, ((plain, expected), (fast, text)) in results.items():
        same = json.dumps(text == expected)
        print(f"| {name} | {plain:.1f} | {fast:.1f} | {fast / plain:.2f} | {same} |")


if __name__ == "__main__":
    main()
