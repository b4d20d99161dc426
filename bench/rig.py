"""A serving cluster whose workers and links can be broken and mended."""

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness import BUILD, Baton, Server, even_split, free_addresses, two_cores
from relay import LINKS, relay_command, running

STAGES = 2


@dataclass
class Node:
    """A worker that can be started again at the same address."""

    baton: Baton
    address: str  # where the others reach it
    listen: str
    launcher: Sequence[object]  # goes before the worker's command, and execs it
    relay_pid: int = 0

    def start(self) -> None:
        words = [*self.launcher, self.baton.program, "worker", "--listen", self.listen]
        self.process = subprocess.Popen(
            [*map(str, words), "--threads", "1"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.baton.env,
        )
        assert self.process.stdout is not None
        with self.process.stdout as output:
            if not output.readline():
                raise SystemExit(f"the worker at {self.listen} exited with {self.process.wait()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


@contextmanager
def relayed_nodes(baton: Baton, options: argparse.Namespace, count: int) -> Iterator[list[Node]]:
    """One-core nodes, each behind its own relay. A standby shares the core of its stage."""
    addresses = iter(free_addresses(2 * count))
    with ExitStack() as stack:
        nodes = []
        for i in range(count):
            front, listen = next(addresses), next(addresses)
            relay = running(*relay_command(options.relay, front, listen, LINKS[options.link]))
            pin = ["taskset", "-c", two_cores()[i % STAGES]]
            node = Node(baton, front, listen, pin, stack.enter_context(relay))
            nodes.append(stack.enter_context(node))
        yield nodes


def is_settled(status: list[dict[str, Any]]) -> bool:
    """A standby may hold more than its stage: the end of a reply that the stage has dropped."""
    stages = [each for each in status if each["state"] == "running"]
    cached = {tuple(each["layers"]): each["cached_tokens"] for each in stages}
    return all(
        each["state"] in ("running", "standby")
        and each["cached_tokens"] >= cached.get(tuple(each["layers"]), float("inf"))
        for each in status
    )


@dataclass
class Rig:
    baton: Baton
    cluster: Path
    nodes: Sequence[Node]
    server: Server

    def status(self) -> list[dict[str, Any]]:
        """Each node's, the running stages first and in order."""
        return list(json.loads(self.baton("status", self.cluster, "--json"))["nodes"])

    def stages(self) -> list[Node]:
        by_address = {node.address: node for node in self.nodes}
        return [by_address[each["addr"]] for each in self.status() if each["state"] == "running"]

    def retire(self, node: Node, *options: str) -> None:
        self.baton("retire", node.address, "--cluster", self.cluster, *options)

    def switches(self, since: float) -> list[float]:
        """When the server said that it runs on another route, other than one chosen for speed."""
        return [
            at
            for (_, cause), (at, line) in itertools.pairwise(self.server.log)
            if at > since and "running on" in line and "a better plan" not in cause
        ]

    def settle(self) -> None:
        """Waits until every node runs a stage, or stands by with all of its stage's cache."""
        deadline = time.monotonic() + 60
        while not is_settled(status := self.status()):
            if time.monotonic() > deadline:
                raise SystemExit(f"the cluster has not settled: {json.dumps(status, indent=2)}")
            time.sleep(0.2)


@contextmanager
def serving(
    baton: Baton, options: argparse.Namespace, nodes: Sequence[Node], streams: int = 1
) -> Iterator[Rig]:
    """Pins the stages on the first nodes, and has the others stand by for them in turn."""
    stages = min(STAGES, len(nodes))
    roles = even_split(baton.layer_count(options.model), stages)
    roles += [{"role": "standby", "standby_for": node.address} for node in nodes[:-stages]]
    tables = [{"addr": node.address, **role} for node, role in zip(nodes, roles, strict=True)]
    prompt, gen = options.prompt_tokens, options.gen_tokens
    cluster = baton.cluster(options.model, tables, context=prompt + gen, seq=prompt, gen=gen)
    with baton.serve(cluster, "--streams", streams, "--no-speculation") as server:
        rig = Rig(baton, cluster, nodes, server)
        try:
            rig.settle()
            yield rig
        finally:
            for at, line in server.log if options.log else []:
                print(f"{at - server.log[0][0]:8.3f} {line}", file=sys.stderr)


# A fault begins on entering its block, and is mended on leaving it.
Fault = Callable[[Node], AbstractContextManager[None]]


@contextmanager
def signalled(node: Node, ending: signal.Signals) -> Iterator[None]:
    node.process.send_signal(ending)
    yield
    node.process.wait(60)
    node.start()


def killed(node: Node) -> AbstractContextManager[None]:
    return signalled(node, signal.SIGKILL)


@contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    yield
    os.kill(pid, signal.SIGCONT)


def frozen(node: Node) -> AbstractContextManager[None]:
    return stopped(node.process.pid)


@contextmanager
def stalled(node: Node) -> Iterator[None]:
    with frozen(node):
        time.sleep(2)
    yield


@contextmanager
def retired(rig: Rig, node: Node) -> Iterator[None]:
    rig.retire(node)
    yield
    rig.retire(node, "--undo")


def rig_parser(
    description: str | None, prompt: int, gen: int, relayed: bool = True
) -> argparse.ArgumentParser:
    """Also makes SIGTERM unwind the script, so that it leaves no worker behind."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path)
    parser.add_argument("--baton", type=Path, default=BUILD / "baton")
    parser.add_argument("--prompt-tokens", type=int, default=prompt)
    parser.add_argument("--gen-tokens", type=int, default=gen)
    parser.add_argument("--log", action="store_true", help="print the server's log on stderr")
    if relayed:
        parser.add_argument("--relay", required=True, help="as for two_nodes.py")
        parser.add_argument("--link", choices=LINKS, default="gigabit")
    return parser


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{1000 * seconds:,.0f}"
