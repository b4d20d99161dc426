"""A network of the script's own: a bridge, and hosts that each have a network namespace."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness import output_of
from relay import running

SUBNET = "192.0.2"


def network_of(process: object) -> str:
    return os.readlink(f"/proc/{process}/ns/net")


def ip(command: str, *launcher: object) -> None:
    output_of(*launcher, "ip", *command.split())


def leave_the_host_network(*more: str) -> None:
    """Runs the script again under unshare, with `more` options, and adds the bridge."""
    if os.environ.setdefault("BENCH_HOST_NETWORK", network_of("self")) == network_of("self"):
        os.execvp("unshare", ["unshare", *more, "--net", sys.executable, *sys.argv])
    ip("link set dev lo up")
    ip("link add name switch up type bridge")
    ip(f"address add {SUBNET}.254/24 dev switch")


@contextmanager
def bridged_host(number: int) -> Iterator[list[object]]:
    """Gives the words that run a command on it. It has its own mounts, and its cable is portN."""
    with running("unshare", "--net", "--mount", "sleep", "infinity") as keeper:
        while os.path.basename(os.readlink(f"/proc/{keeper}/exe")) != "sleep":
            time.sleep(0.01)
        inside: list[object] = ["nsenter", "--target", keeper, "--net", "--mount", "--wd=."]
        ip(f"link add name port{number} type veth peer name eth0 netns {keeper}")
        ip(f"link set dev port{number} master switch up")
        ip(f"address add {SUBNET}.{number}/24 dev eth0", *inside)
        for device in ("lo", "eth0"):
            ip(f"link set dev {device} up", *inside)
        yield inside
