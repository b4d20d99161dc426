#!/usr/bin/env python3
"""Retires each node in turn while several streams decode, with standbys and without.

With standbys, one server takes all four retirements. Each is undone before the next, so a former
standby runs a stage when its turn comes, unless the server has moved back to a faster node.
Without, the other node takes all the layers, and the server is started afresh for each.

replies.Numbering tells repeated and skipped tokens. Exits 1 if a request fails, a token is out of
place, or a stream pauses for over 500 ms in spite of a standby.
"""

import argparse
import time

from harness import Baton
from replies import GREEDY, Numbering, Reply, random_prompt, undisturbed
from rig import (
    STAGES,
    Node,
    Rig,
    milliseconds,
    print_heading,
    print_row,
    relayed_nodes,
    retired,
    rig_parser,
    serving,
)

LONGEST_PAUSE = 0.5


def start_streams(rig: Rig, options: argparse.Namespace) -> list[Reply]:
    """Returns once all are decoding. They share a prompt, but each has its own copy of the cache."""
    prompt = random_prompt(options.prompt_tokens)
    undisturbed(rig.server, prompt, 1, GREEDY)
    rig.settle()
    replies = [
        Reply(rig.server, prompt, options.gen_tokens, Numbering.sampling(seed))
        for seed in range(options.streams)
    ]
    return [reply.wait(options.gen_tokens // 8) for reply in replies]


class Trials:
    """Holds undisturbed replies, to compare those of each retirement with."""

    def __init__(self, rig: Rig, options: argparse.Namespace) -> None:
        self.options = options
        self.numbering = Numbering(rig.server, rig.baton.vocabulary(options.model))
        self.has_standbys = len(rig.nodes) > STAGES
        self.references = start_streams(rig, options)
        began = time.perf_counter()
        gap = max(reply.wait().longest_gap(began) for reply in self.references)
        if failed := [reply.error for reply in self.references if reply.error]:
            raise SystemExit(f"an undisturbed request failed: {failed[0]}")
        for tokens in (reply.tokens for reply in self.references):
            half = len(tokens) // 2
            repeat = tokens[: half + 1] + tokens[half:-1]
            if not self.numbering.misplaced(repeat, tokens):
                raise SystemExit("the check missed a planted repeat")
        self.row("nothing", "-", 0, "-", "-", 0, milliseconds(gap), "-")

    def row(self, *cells: object) -> None:
        print_row("yes" if self.has_standbys else "no", *cells)

    def run(self, rig: Rig, node: Node) -> bool:
        """Prints the retirement's row, and tells whether it met its targets."""
        recomputed = rig.server.metric("recomputed_tokens_total")
        replies = start_streams(rig, self.options)
        stages = rig.stages()
        role = f"stage {stages.index(node)}" if node in stages else "standby"
        began = time.perf_counter()
        with retired(rig, node):
            drained = time.perf_counter()
            gap = max(reply.wait().longest_gap(began) for reply in replies)
        if any(not reply.error and reply.times[-1] < drained for reply in replies):
            raise SystemExit("a reply ended before the node had drained: raise --gen-tokens")

        failed = sum(reply.error is not None for reply in replies)
        pairs = list(zip(replies, self.references, strict=True))
        misplaced = sum(self.numbering.misplaced(a.tokens, b.tokens) for a, b in pairs)
        met = not failed and not misplaced and (gap <= LONGEST_PAUSE or not self.has_standbys)
        self.row(
            f"node {rig.nodes.index(node)}, {role}",
            milliseconds(drained - began),
            failed,
            f"{misplaced} of {sum(len(reply.tokens) for reply in self.references)}",
            sum(a.tokens == b.tokens for a, b in pairs),
            round(rig.server.metric("recomputed_tokens_total") - recomputed),
            milliseconds(gap),
            "met" if met else "MISSED",
        )
        return met


def main() -> None:
    parser = rig_parser(__doc__, prompt=512, gen=96)
    parser.add_argument("--streams", type=int, default=8)
    options = parser.parse_args()
    baton = Baton(options.baton)
    print_heading(
        *("Standbys", "Retired", "Drain, ms", "Failed", "Tokens out of place", "Equal replies"),
        *("Recomputed", "Longest gap, ms", "Target"),
    )
    with relayed_nodes(baton, options, 2 * STAGES) as nodes:
        with serving(baton, options, nodes, options.streams) as rig:
            trials = Trials(rig, options)
            met = [trials.run(rig, node) for node in nodes]
        for node in nodes[:STAGES]:
            with serving(baton, options, nodes[:STAGES], options.streams) as rig:
                if trials.has_standbys:
                    trials = Trials(rig, options)
                met.append(trials.run(rig, node))
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
