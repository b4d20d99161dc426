#!/usr/bin/env python3
"""Times prefill and decode on two stages with and without standbys, taking turns.

Both sides use the same two active workers. The rates include the effect of sharing cores with the
standbys and their relays. The active workers' CPU time leaves that out, and is the cost to them.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from harness import Baton, cpu_seconds
from replies import GREEDY, random_prompt, undisturbed
from rig import STAGES, Node, Rig, print_heading, print_row, relayed_nodes, rig_parser, serving

Figures = dict[tuple[str, str], float]  # by phase and name


def cpu_by_group(rig: Rig, nodes: Sequence[Node]) -> dict[str, float]:
    groups = {
        "active workers": [node.process.pid for node in nodes[:STAGES]],
        "standbys": [node.process.pid for node in nodes[STAGES:]],
        "relays": [node.relay_pid for node in nodes],
        "server": [rig.server.pid],
    }
    return {name: sum(map(cpu_seconds, pids)) for name, pids in groups.items()}


def measure(rig: Rig, nodes: Sequence[Node], options: argparse.Namespace) -> Figures:
    undisturbed(rig.server, random_prompt(32, seed=1), 4, GREEDY)  # warms up
    prompt = random_prompt(options.prompt_tokens)
    figures: Figures = {}
    # The second request finds its prompt in the cache.
    for phase, length in (("prefill", 1), ("decode", options.gen_tokens)):
        before = cpu_by_group(rig, nodes)
        reply = undisturbed(rig.server, prompt, length, GREEDY)
        time.sleep(0.3)  # so that feeding the standbys the last of the cache is counted
        after = cpu_by_group(rig, nodes)
        rig.settle()
        tokens = len(prompt) - reply.reused_tokens + length - 1
        figures[phase, "tokens/s"] = tokens / (reply.times[-1] - reply.sent_at)
        for group, seconds in after.items():
            figures[phase, f"CPU ms a token, {group}"] = 1000 * (seconds - before[group]) / tokens
    if rig.switches(since=0):
        raise SystemExit("the route changed during the measurement")
    return figures


def report(without: list[Figures], backed: list[Figures]) -> None:
    print_heading("Phase", "Median", "No standbys", "Standbys", "Change", "Range over rounds")
    for key in without[0]:
        pairs = [(a[key], b[key]) for a, b in zip(without, backed, strict=True)]
        medians = [f"{median(side):.2f}" for side in zip(*pairs, strict=True)]
        change = ["", ""]
        if key[1].endswith(("tokens/s", "active workers")):
            changes = [b / a - 1 for a, b in pairs]
            change = [f"{median(changes):+.1%}", f"{min(changes):+.1%} to {max(changes):+.1%}"]
        print_row(*key, *medians, *change)


def main() -> None:
    parser = rig_parser(__doc__, prompt=1024, gen=96)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    baton = Baton(options.baton)
    rounds: dict[int, list[Figures]] = defaultdict(list)
    sizes = [2 * STAGES, STAGES]
    with relayed_nodes(baton, options, 2 * STAGES) as nodes:
        for _ in range(options.rounds):
            for size in sizes:
                with serving(baton, options, nodes[:size]) as rig:
                    rounds[size].append(measure(rig, nodes, options))
            sizes.reverse()  # so that a drift favours neither side
    report(rounds[STAGES], rounds[2 * STAGES])


if __name__ == "__main__":
    main()
