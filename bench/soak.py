#!/usr/bin/env python3
"""Keeps many clients on `baton serve`, some leaving early, and checks every reply.

Each prompt's greedy reply is first recorded alone. Batching changes the last bits of the logits,
so under load a reply may part from that record, but only for a token that was nearly as likely.
"""

import argparse
import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness import Baton, Server, cpu_seconds, even_split

GREEDY = {"max_tokens": 16, "temperature": 0, "ignore_eos": True}
OPENINGS = ["", "These notes were written down for a class, one line for each subject. " * 2]
SUBJECTS = [
    "Paris",
    "Tokyo",
    "Jupiter",
    "Shakespeare",
    "Oxygen",
    "Chess",
    "Bread",
    "Python",
    "Whales",
    "Jazz",
    "Rome",
    "Iron",
]


@dataclass
class Record:
    prompt: list[int]
    logprobs: dict[str, Any]

    def follow(self, text: str, logprobs: list[float], tolerance: float) -> int:
        """How many tokens `text` shares with the record. Raises if it parts without cause."""
        for i, token in enumerate(self.logprobs["tokens"]):
            best = self.logprobs["token_logprobs"][i]
            if logprobs and abs(logprobs[i] - best) > tolerance:
                raise RuntimeError(f"token {i} has logprob {logprobs[i]}, and alone had {best}")
            top = self.logprobs["top_logprobs"][i]
            rivals = [t for t in top if t != token and top[t] >= best - tolerance]
            if any(text.startswith(t) for t in rivals) or any(
                t.startswith("bytes:") for t in [token, *rivals]
            ):
                return i
            if not text.startswith(token):
                raise RuntimeError(f"token {i} should be {token!r}, but the reply has {text!r}")
            text = text.removeprefix(token)
        if text:
            raise RuntimeError(f"the reply goes on with {text!r}")
        return len(self.logprobs["tokens"])


def record_replies(server: Server) -> list[Record]:
    records = []
    for i, subject in enumerate(SUBJECTS * 2):
        text = f"{OPENINGS[i // len(SUBJECTS)]}{subject} is best known for"
        with server.request("/tokenize", {"content": text, "add_special": True}) as response:
            prompt = json.load(response).get("tokens", list(text.encode()))  # else no tokenizer
        (reply,) = server.completion(prompt=prompt, logprobs=20, **GREEDY)
        records.append(Record(prompt, reply["choices"][0]["logprobs"]))
    return records


def ask(server: Server, record: Record, draw: random.Random, tolerance: float) -> Counter[str]:
    fields = {"prompt": record.prompt, "stream": draw.random() < 0.7, **GREEDY}
    if draw.random() < 0.1:
        with closing(HTTPConnection(server.address)) as connection:
            connection.request("POST", "/v1/completions", json.dumps(fields))
            time.sleep(draw.random())
        return Counter(left=1)
    leave_after = draw.randrange(8) if fields["stream"] and draw.random() < 0.1 else None
    text, finish = "", None
    logprobs: list[float] = []
    with closing(server.completion(logprobs=draw.choice([None, 0]), **fields)) as chunks:
        for i, chunk in enumerate(chunks):
            if i == leave_after:
                return Counter(left=1)
            for choice in chunk["choices"]:
                text += choice["text"]
                logprobs += choice["logprobs"]["token_logprobs"] if choice["logprobs"] else []
                finish = choice["finish_reason"]
    usage = chunk["usage"]
    ending = (finish, usage["prompt_tokens"], usage["completion_tokens"])
    if ending != ("length", len(record.prompt), GREEDY["max_tokens"]):
        raise RuntimeError(f"the reply ended with {finish} and {usage}")
    followed = record.follow(text, logprobs, tolerance)
    return Counter(replies=1, tokens=usage["completion_tokens"], followed=followed)


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def soak(server: Server, pids: list[int], arguments: argparse.Namespace) -> Counter[str]:
    records = record_replies(server)
    distinct = len({tuple(record.logprobs["tokens"]) for record in records})
    print(f"{len(records)} prompts, with {distinct} different replies\n")
    start = time.monotonic()

    def client(seed: int) -> Counter[str]:
        draw = random.Random(seed)
        counts: Counter[str] = Counter()
        while time.monotonic() < start + arguments.seconds:
            try:
                counts += ask(server, draw.choice(records), draw, arguments.tolerance)
            except (OSError, RuntimeError) as error:
                print(f"client {seed}: {error}", flush=True)
                return counts + Counter(failed=1)
        return counts

    print("| Seconds | MB of the server, then of each worker |\n|--:|---|")
    with ThreadPoolExecutor(arguments.clients) as pool:
        clients = [pool.submit(client, seed) for seed in range(arguments.clients)]
        while wait(clients, timeout=max(1, arguments.seconds / 10)).not_done:
            memory = " ".join(f"{resident_megabytes(pid):.1f}" for pid in pids)
            print(f"| {time.monotonic() - start:.0f} | {memory} |", flush=True)
            if not server.is_healthy():
                raise SystemExit("/health failed")
    return sum((done.result() for done in clients), Counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--stages", type=int, default=3)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--streams", type=int, default=32, help="the other clients queue")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--tolerance", type=float, default=0.3, help="of a logprob")
    arguments = parser.parse_args()

    baton = Baton()
    with ExitStack() as stack:
        workers = [stack.enter_context(baton.worker()) for _ in range(arguments.stages)]
        nodes = even_split(baton.layer_count(arguments.model), arguments.stages)
        for node, (address, _) in zip(nodes, workers, strict=True):
            node.update(addr=address, threads=1)
        cluster = baton.cluster(arguments.model, nodes, context=256, seq=32, gen=16)
        server = stack.enter_context(baton.serve(cluster, "--streams", arguments.streams))
        pids = [server.pid, *(pid for _, pid in workers)]
        counts = soak(server, pids, arguments)

        time.sleep(2)  # for the steps of those who left
        before = [cpu_seconds(pid) for pid in pids]
        time.sleep(5)
        idle = [f"{(cpu_seconds(p) - b) / 5:.1%}" for p, b in zip(pids, before, strict=True)]
    print(
        f"\n{counts['replies']} replies, {counts['left']} disconnects, {counts['failed']} failed or"
        f" mixed up\n{counts['followed']} of {counts['tokens']} tokens matched before any near tie"
        f"\nidle CPU: {' '.join(idle)}"
    )
    raise SystemExit(1 if counts["failed"] or not counts["replies"] else 0)


if __name__ == "__main__":
    main()
