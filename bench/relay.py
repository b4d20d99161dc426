"""Background programs for the benchmarks: busy loops, peers, and relays that slow a link."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness import free_addresses


@contextmanager
def running(*command: object) -> Iterator[None]:
    silent = subprocess.DEVNULL
    with subprocess.Popen([str(part) for part in command], stdout=silent, stderr=silent) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def behind_relay(relay: str, address: str, link: str) -> Iterator[str]:
    """Gives an address that leads to `address` over `link`: a delay in ms and a rate in Mbit/s."""
    (front,) = free_addresses(1)
    with running(relay, front.split(":")[1], address.split(":")[1], *link.split()):
        yield front
