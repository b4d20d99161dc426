"""Drives the baton program on loopback clusters, for the scripts beside this one."""

import itertools
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BUILD = Path(__file__).resolve().parent.parent / "build"

Table = Mapping[str, Any]
Logits = NDArray[np.float32]


def output_of(*command: object, env: Mapping[str, str] | None = None) -> str:
    words = [str(part) for part in command]
    done = subprocess.run(words, capture_output=True, text=True, env=env, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{listening.getsockname()[1]}" for listening in sockets]


def two_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))[:2]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def even_split(layers: int, ranks: int) -> list[dict[str, Any]]:
    cuts = [block * layers // ranks for block in range(ranks + 1)]
    return [{"layers": f"{a}:{b}"} for a, b in itertools.pairwise(cuts)]


def relative_error(actual: Logits, expected: Logits) -> float:
    """The root mean square of the difference over that of the expected values."""
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def parse_logits(text: str) -> Logits:
    return np.array([line.split() for line in text.splitlines()], dtype=np.float32)


def table_text(table: Table) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())


def stamp_lines(lines: Iterable[str], log: list[tuple[float, str]]) -> None:
    for line in lines:
        log.append((time.perf_counter(), line.rstrip()))


@dataclass
class Server:
    """A running `baton serve`."""

    address: str
    pid: int
    log: list[tuple[float, str]]  # the lines of its stderr so far, each with its perf_counter

    @contextmanager
    def request(self, path: str, body: Table | None = None) -> Iterator[HTTPResponse]:
        """Sends a GET, or a POST with `body`. Leaving the block disconnects."""
        with closing(HTTPConnection(self.address)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            with connection.getresponse() as response:
                yield response

    def is_healthy(self) -> bool:
        with self.request("/health") as response:
            return response.status == 200

    def metric(self, name: str) -> float:
        with self.request("/metrics") as response:
            samples = [line.split() for line in response.read().decode().splitlines()]
        return next(float(sample[1]) for sample in samples if sample[0] == f"baton_{name}")

    def post(self, path: str, **fields: object) -> Any:
        with self.request(path, fields) as response:
            return json.load(response)

    def completion(self, **fields: object) -> Generator[dict[str, Any], None, None]:
        """The chunks of a text completion, the last with its usage; just one unless `stream`."""
        body = {"stream_options": {"include_usage": True}, **fields}
        with self.request("/v1/completions", body) as response:
            if response.status != 200:
                raise RuntimeError(f"{response.status}: {response.read().decode()}")
            if not fields.get("stream"):
                yield json.load(response)
                return
            for line in response:
                if line.startswith(b"data: [DONE]"):
                    return
                if line.startswith(b"data: "):
                    chunk = json.loads(line.removeprefix(b"data: "))
                    if "error" in chunk:
                        raise RuntimeError(chunk["error"]["message"])
                    yield chunk
            raise RuntimeError("the stream ended without [DONE]")


class Baton:
    """The program, with a key, a cache and files of its own in a temporary folder."""

    def __init__(self, program: Path = BUILD / "baton", **env: str) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="baton-bench-")
        self.folder = Path(self._temporary.name)
        self.program = program
        kinds = ("CONFIG", "CACHE", "STATE")
        homes = {f"XDG_{kind}_HOME": str(self.folder / kind) for kind in kinds}
        self.env = os.environ | homes | env

    def __call__(self, *arguments: object) -> str:
        return output_of(self.program, *arguments, env=self.env)

    def cluster(self, model: Path, nodes: Sequence[Table], **objective: object) -> Path:
        """Writes a cluster file. Nodes without an `addr` get a free one, and so a local worker."""
        top: Table = {key: objective.pop(key) for key in ("seq", "gen") if key in objective}
        text = table_text({"model": str(model.resolve()), **top})
        text += "[placement.objective]\n" + table_text(objective)
        for address, node in zip(free_addresses(len(nodes)), nodes, strict=True):
            text += "[[node]]\n" + table_text({"addr": address, **node})
        path = self.folder / "cluster.toml"
        path.write_text(text)
        return path

    def layer_count(self, model: Path) -> int:
        names = [line.split(".") for line in self("manifest", model).splitlines()]
        return 1 + max(int(name[1]) for name in names if name[0] == "blk")

    def vocabulary(self, model: Path) -> int:
        rows = [line.split("\t") for line in self("manifest", model).splitlines()]
        return next(int(row[1].split(",")[1]) for row in rows if row[0] == "token_embd.weight")

    def logits(self, cluster: Path, tokens: Sequence[int]) -> Logits:
        path = self.folder / "logits.txt"
        self("run", cluster, "--tokens", ",".join(map(str, tokens)), "-n", 0, "--logits", path)
        return parse_logits(path.read_text())

    def bench(self, cluster: Path, prompt: int, gen: int, streams: int = 1) -> dict[str, float]:
        sizes = ["--prompt-tokens", prompt, "--gen-tokens", gen, "--streams", streams]
        figures: dict[str, float] = json.loads(self("bench", cluster, *sizes, "--json"))
        return figures

    @contextmanager
    def worker(self, core: int | None = None, *options: object) -> Iterator[tuple[str, int]]:
        """Runs a worker, pinned to `core` if given, and gives its address and process id."""
        command = [str(self.program), "worker", "--listen", "127.0.0.1:0", "--attached"]
        command += map(str, options)
        if core is not None:
            command = ["taskset", "-c", str(core), *command]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=self.env) as process:
            assert process.stdout is not None
            yield process.stdout.readline().split()[-1], process.pid

    @contextmanager
    def serve(self, cluster: Path, *options: object) -> Iterator[Server]:
        """Runs `baton serve` from when it is healthy, and checks that it then stops cleanly."""
        words = [self.program, "serve", cluster, "--listen", "127.0.0.1:0", *options]
        env = {name: value for name, value in self.env.items() if name != "BATON_API_KEY"}
        log: list[tuple[float, str]] = []
        pipe = subprocess.PIPE
        with subprocess.Popen(
            list(map(str, words)), stdout=pipe, stderr=pipe, text=True, env=env
        ) as process:
            reader = threading.Thread(target=stamp_lines, args=(process.stderr, log))
            reader.start()
            try:
                assert process.stdout is not None
                server = Server(process.stdout.readline().split()[-1], process.pid, log)
                while not server.is_healthy():
                    time.sleep(0.05)
                yield server
            finally:
                process.terminate()
                reader.join()
                if process.wait() != 0:
                    lines = "\n".join(line for _, line in log)
                    raise SystemExit(f"serve exited with {process.returncode}:\n{lines}")
