"""Streamed replies, timed token by token, and how one compares with an undisturbed one."""

import itertools
import random
import threading
import time
from collections import defaultdict
from typing import Self

from harness import Server, Table

GREEDY = {"temperature": 0}
SEEDED = {"temperature": 1, "seed": 7}


def random_prompt(length: int, seed: int = 0) -> list[int]:
    """Prompts of different seeds, below 256, share no prefix."""
    return [seed, *random.Random(seed).choices(range(256), k=length - 1)]


class Reply:
    """A request that is sent at once, and read in the background. Times are perf_counter's."""

    def __init__(self, server: Server, prompt: list[int], length: int, sampling: Table) -> None:
        self.tokens: list[str] = []
        self.logprobs: list[float] = []
        self.times: list[float] = []
        self.reused_tokens = 0
        self.error: str | None = None
        self._ended = False
        self._changed = threading.Condition()
        self.sent_at = time.perf_counter()
        fields = {"prompt": prompt, "max_tokens": length, **sampling}
        threading.Thread(target=self._read, args=(server, fields), daemon=True).start()

    def _read(self, server: Server, fields: Table) -> None:
        try:
            for chunk in server.completion(stream=True, ignore_eos=True, logprobs=0, **fields):
                for scored in (each["logprobs"] for each in chunk["choices"] if each["logprobs"]):
                    with self._changed:
                        self.times += [time.perf_counter()] * len(scored["tokens"])
                        self.tokens += scored["tokens"]
                        self.logprobs += scored["token_logprobs"]
                        self._changed.notify_all()
            self.reused_tokens = chunk["usage"]["prompt_tokens_details"]["cached_tokens"]
        except (OSError, RuntimeError) as error:
            self.error = str(error)
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def wait(self, tokens: float = float("inf")) -> Self:
        """Returns once there are that many tokens, or the reply has ended."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._ended or len(self.tokens) >= tokens, 600):
                raise SystemExit(f"a reply is stuck after {len(self.tokens)} tokens")
        return self

    def longest_gap(self, since: float = 0) -> float:
        """The most seconds between two tokens, of which the second came after `since`."""
        return max((b - a for a, b in itertools.pairwise(self.times) if b > since), default=0)


def undisturbed(server: Server, prompt: list[int], length: int, sampling: Table) -> Reply:
    reply = Reply(server, prompt, length, sampling).wait()
    if reply.error:
        raise SystemExit(f"an undisturbed request failed: {reply.error}")
    return reply


def likeness(reply: Reply, reference: Reply) -> str:
    if reply.error:
        return f"failed: {reply.error}"
    if reply.tokens != reference.tokens:
        pairs = itertools.zip_longest(reply.tokens, reference.tokens)
        return f"parts at token {next(i for i, (a, b) in enumerate(pairs) if a != b)}"
    return "equal, logprobs too" if reply.logprobs == reference.logprobs else "equal"


class Numbering:
    """Finds repeated and skipped tokens where batching keeps two replies from being equal.

    At a very high temperature all tokens are about equally likely, so a token's id is set by the
    draw for its seed and position, and the logits can move it only to an id nearby. Each token
    thus carries its position, and a repeat or a skip puts those that follow out of place.
    """

    def __init__(self, server: Server, vocabulary: int) -> None:
        between = server.post("/tokenize", content="<§>")["tokens"]
        mark = server.post("/detokenize", tokens=between)["content"]  # may have gained a prefix
        everything = [each for token in range(vocabulary) for each in (token, *between)]
        texts = server.post("/detokenize", tokens=everything)["content"].split(mark)[:-1]
        assert len(texts) == vocabulary
        self._ids: dict[str, list[int]] = defaultdict(list)
        for token, text in enumerate(texts):
            self._ids[text.strip()].append(token)
        self._nearby = vocabulary / 20

    @staticmethod
    def sampling(seed: int) -> Table:
        return {"temperature": 100, "seed": seed}

    def _are_near(self, a: str, b: str) -> bool:
        """Bytes and control tokens cannot be told from their text, and pass."""
        pairs = itertools.product(self._ids[a.strip()], self._ids[b.strip()])
        return min((abs(i - j) for i, j in pairs), default=0) <= self._nearby

    def misplaced(self, tokens: list[str], reference: list[str]) -> int:
        """How many tokens are missing, extra, or not of the reference's draw."""
        pairs = zip(tokens, reference, strict=False)
        return abs(len(tokens) - len(reference)) + sum(not self._are_near(*pair) for pair in pairs)
