"""Background programs for the benchmarks: busy loops, peers, and relays that slow a link."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness import free_addresses

LINKS = {"gigabit": "0.15 940", "wifi": "2 300"}


@contextmanager
def running(*command: object) -> Iterator[int]:
    """Gives the process id."""
    silent = subprocess.DEVNULL
    with subprocess.Popen([str(part) for part in command], stdout=silent, stderr=silent) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def relay_command(relay: str, front: str, address: str, link: str) -> list[str]:
    """Leads from `front` to `address` over `link`: a delay in ms and a rate in Mbit/s."""
    return [relay, front.split(":")[1], address.split(":")[1], *link.split()]


@contextmanager
def behind_relay(relay: str, address: str, link: str) -> Iterator[str]:
    """Gives an address that leads to `address` over `link`."""
    (front,) = free_addresses(1)
    with running(*relay_command(relay, front, address, link)):
        yield front
