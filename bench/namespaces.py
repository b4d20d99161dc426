#!/usr/bin/env python3
"""Breaks a cluster whose workers each have a network namespace, while one stream decodes.

The script moves into a user and a network namespace of its own, where a bridge joins the server
to the workers. The host's network is untouched. It needs `ip`, `unshare` and `nsenter`, and a
kernel that allows user namespaces. Exits 1 if a reply or a node does not come through.
"""

import argparse
import itertools
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness import Baton
from private_network import SUBNET, bridged_host, ip, leave_the_host_network
from replies import GREEDY, Numbering, Reply, likeness, random_prompt, undisturbed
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
    retired,
    rig_parser,
    serving,
    signalled,
    stalled,
)

SAMPLING = Numbering.sampling(seed=0)


def port_of(address: str) -> str:
    """The bridge's end of the node's cable."""
    return "port" + address.removeprefix(f"{SUBNET}.").split(":")[0]


@contextmanager
def bridged_nodes(baton: Baton, count: int) -> Iterator[list[Node]]:
    with ExitStack() as stack:
        nodes = []
        for host in range(1, count + 1):
            inside = stack.enter_context(bridged_host(host))
            address = f"{SUBNET}.{host}:9100"
            nodes.append(stack.enter_context(Node(baton, address, address, inside)))
        yield nodes


@contextmanager
def unplugged(node: Node) -> Iterator[None]:
    ip(f"link set dev {port_of(node.address)} down")
    yield
    ip(f"link set dev {port_of(node.address)} up")


@contextmanager
def parted(a: Node, b: Node) -> Iterator[None]:
    """The bridge silently drops what goes between the two, and nothing else."""

    def isolate(state: str) -> None:
        for node in (a, b):
            ip(f"link set dev {port_of(node.address)} type bridge_slave isolated {state}")

    isolate("on")
    yield
    isolate("off")


class Trials:
    def __init__(self, rig: Rig, options: argparse.Namespace) -> None:
        self.rig = rig
        self.faults: dict[str, Fault] = {
            "kill": killed,
            "link down": unplugged,
            "SIGTERM": partial(signalled, ending=signal.SIGTERM),
            "retire": partial(retired, rig),
            "freeze": frozen,
            "stall": stalled,
            "cut between stages": lambda first: parted(first, rig.stages()[1]),
        }
        self.numbering = Numbering(rig.server, rig.baton.vocabulary(options.model))
        self.request = (random_prompt(options.prompt_tokens), options.gen_tokens, SAMPLING)
        undisturbed(
            rig.server, self.request[0], 1, GREEDY
        )  # so that all later requests reuse the prompt
        self.reference = undisturbed(rig.server, *self.request)

    def disturb(self, fault: Fault, stage: int) -> tuple[Reply, float, float]:
        """The reply, when the fault began, and the seconds from its end to a settled cluster."""
        # Else the standbys would still hold this very reply, and could not lag.
        undisturbed(self.rig.server, self.request[0], 2, GREEDY)
        victim = self.rig.stages()[stage]
        reply = Reply(self.rig.server, *self.request).wait(len(self.reference.tokens) // 8)
        began = time.perf_counter()
        with fault(victim):
            reply.wait()
        mended = time.perf_counter()
        self.rig.settle()
        while not self.rig.server.is_healthy() and time.perf_counter() < mended + 60:
            time.sleep(0.05)
        return reply, began, time.perf_counter() - mended

    def run(self, name: str, stage: int) -> bool:
        """Prints the trial's row, and tells whether it went as it should."""
        rig, reference = self.rig, self.reference
        recomputed = rig.server.metric("recomputed_tokens_total")
        reply, began, back = self.disturb(self.faults[name], stage)
        switches = sum(at < reply.times[-1] for at in rig.switches(began))
        misplaced = self.numbering.misplaced(reply.tokens, reference.tokens)
        if len(rig.nodes) == 1:
            met = rig.nodes[0].address in (reply.error or "")
            undisturbed(rig.server, *self.request)  # service has resumed
        else:
            met = not reply.error and not misplaced and (switches == 0) == (name == "stall")
            met &= reply.tokens == reference.tokens or len(rig.nodes) == STAGES
        print_row(
            *(len(rig.nodes), name, stage, milliseconds(reply.longest_gap(began)), switches),
            round(rig.server.metric("recomputed_tokens_total") - recomputed),
            "-" if reply.error else misplaced,
            likeness(reply, reference),
            milliseconds(back),
            "met" if met else "MISSED",
        )
        return met


def faults_of(nodes: int) -> list[tuple[str, int]]:
    """The name of each fault for a cluster of that size, and the stage that it strikes."""
    if nodes == 1:
        return [("kill", 0), ("link down", 0)]
    names = ["kill", "link down", "SIGTERM", "retire"]
    names += ["freeze", "stall"] if nodes > STAGES else []
    return [*itertools.product(names, range(STAGES)), ("cut between stages", 0)]


def main() -> None:
    options = rig_parser(__doc__, prompt=128, gen=160, relayed=False).parse_args()
    leave_the_host_network("--user", "--map-root-user")
    baton = Baton(options.baton)
    print_heading(
        *("Nodes", "Fault", "Stage", "Longest gap, ms", "Switches", "Recomputed"),
        *("Tokens out of place", "Text", "Return, ms", "Target"),
    )
    with bridged_nodes(baton, 2 * STAGES) as nodes:
        with serving(baton, options, nodes) as rig:
            trials = Trials(rig, options)
            met = [trials.run(*fault) for fault in faults_of(len(nodes))]
        # Without standbys each fault gets a new server, as a node that returns would stand by.
        for count in (STAGES, 1):
            for fault in faults_of(count):
                with serving(baton, options, nodes[:count]) as rig:
                    met.append(Trials(rig, options).run(*fault))
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
