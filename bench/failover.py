#!/usr/bin/env python3
"""Times one stream through faults in each of two stages that have standbys.

The next token is the first to arrive after the server has logged its switch, so one that was on
its way does not count. One server takes all the faults: a mended node becomes the standby, and
prefix reuse spares the prefills, for the undisturbed replies too. Exits 1 if a target is missed.
"""

import itertools
import random
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from harness import Baton, Table
from replies import GREEDY, SEEDED, Reply, likeness, random_prompt, undisturbed
from rig import (
    STAGES,
    Fault,
    Node,
    Rig,
    frozen,
    killed,
    milliseconds,
    print_heading,
    print_row,
    relayed_nodes,
    rig_parser,
    serving,
    stalled,
    stopped,
)

FAILURE_TIMEOUT = 5
SWITCH_SECONDS = 0.5
SAMPLINGS: dict[str, Table] = {"greedy": GREEDY, "seeded": SEEDED}


def silenced(node: Node) -> AbstractContextManager[None]:
    return stopped(node.relay_pid)


# Each with the most seconds to the next token, or None if it must cause no switch.
FAULTS: dict[str, tuple[Fault, float | None]] = {
    "kill": (killed, SWITCH_SECONDS),
    "freeze": (frozen, FAILURE_TIMEOUT + SWITCH_SECONDS),
    "silence": (silenced, FAILURE_TIMEOUT + SWITCH_SECONDS),
    "stall": (stalled, None),
    "early-kill": (killed, SWITCH_SECONDS),  # at a fresh prefill's first token, when standbys lag
}


@dataclass
class Trials:
    rig: Rig
    prompt: list[int]
    length: int

    def evict_prompt(self) -> None:
        """There is one stream, so another prompt takes over the only cache."""
        undisturbed(self.rig.server, random_prompt(2, seed=1), 1, GREEDY)

    def record_references(self) -> None:
        server = self.rig.server
        self.evict_prompt()
        self.fresh = undisturbed(server, self.prompt, self.length, SEEDED)
        self.references = {
            name: undisturbed(server, self.prompt, self.length, sampling)
            for name, sampling in SAMPLINGS.items()
        }
        times = self.references["greedy"].times
        self.token_seconds = (times[-1] - times[0]) / (len(times) - 1)
        gap = max(reply.longest_gap() for reply in (self.fresh, *self.references.values()))
        print(
            f"Undisturbed: a prefill of {self.fresh.times[0] - self.fresh.sent_at:.1f} s,"
            f" {milliseconds(self.token_seconds)} ms a token,"
            f" and a longest gap of {milliseconds(gap)} ms.\n"
        )

    def run(self, name: str, stage: int, sampling: str) -> bool:
        """Prints the trial's row, and tells whether it met its target."""
        rig, server = self.rig, self.rig.server
        fault, limit = FAULTS[name]
        early = name == "early-kill"
        reference = self.fresh if early else self.references[sampling]
        if early:
            self.evict_prompt()
        rig.settle()
        victim, logged = rig.stages()[stage], len(server.log)
        recomputed = server.metric("recomputed_tokens_total")

        reply = Reply(server, self.prompt, self.length, SAMPLINGS[sampling])
        reply.wait(1 if early else self.length // 4)
        if len(server.log) > logged:  # it may have moved to a node that it finds faster
            victim = rig.stages()[stage]
        time.sleep(0 if early else random.uniform(0, self.token_seconds))  # anywhere in a step
        began = time.perf_counter()
        with fault(victim):
            reply.wait()
        if not reply.error and reply.reused_tokens != reference.reused_tokens:
            raise SystemExit(f"{reply.reused_tokens} tokens reused, not {reference.reused_tokens}")

        switches = rig.switches(began)
        wait = next((at - began for at in reply.times if switches and at > switches[-1]), None)
        in_time = not switches if limit is None else wait is not None and wait <= limit
        met = in_time and not reply.error and reply.tokens == reference.tokens
        print_row(
            *(name, stage, sampling, milliseconds(wait), milliseconds(reply.longest_gap(began))),
            len(switches),
            round(server.metric("recomputed_tokens_total") - recomputed),
            likeness(reply, reference),
            "met" if met else "MISSED",
        )
        return met


def main() -> None:
    parser = rig_parser(__doc__, prompt=4096, gen=32)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    options = parser.parse_args()
    baton = Baton(options.baton)
    with relayed_nodes(baton, options, 2 * STAGES) as nodes, serving(baton, options, nodes) as rig:
        trials = Trials(rig, random_prompt(options.prompt_tokens), options.gen_tokens)
        trials.record_references()
        print_heading(
            *("Fault", "Stage", "Sampling", "Next token, ms", "Longest gap, ms"),
            *("Switches", "Recomputed", "Text", "Target"),
        )
        met = [
            trials.run(fault, stage, sampling)
            for fault, stage, sampling in itertools.product(FAULTS, range(STAGES), SAMPLINGS)
            if fault in options.faults and (fault, sampling) != ("early-kill", "greedy")
        ]
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
