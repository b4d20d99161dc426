#!/usr/bin/env python3
"""Decodes a mixture of experts that is larger than its node's RAM, beside llama.cpp.

Tokens are drawn at a temperature that makes them random, as llama-bench's are.
"""

import argparse
import json
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import BUILD, Baton, output_of

WARM_UP_TOKENS = 16


def drop_from_page_cache(model: Path) -> None:
    with model.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def in_page_cache(model: Path) -> int:
    return int(output_of("fincore", "--bytes", "--noheadings", "--output", "RES", model))


def peak_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def stage_status(baton: Baton, cluster: Path) -> dict[str, Any]:
    stage: dict[str, Any] = json.loads(baton("status", cluster, "--json"))["nodes"][0]
    return stage


def measure(baton: Baton, model: Path, cap_gb: float, tokens: int) -> float:
    """Prints a row, and gives the tokens a second."""
    drop_from_page_cache(model)
    with baton.worker() as (address, pid):
        node = {"addr": address, "device": "cpu", "max_ram_gb": cap_gb}
        cluster = baton.cluster(model, [node], context=512, seq=1, gen=tokens)
        plan = json.loads(baton("plan", cluster, "--json"))
        with baton.serve(cluster, "--streams", 1, "--no-speculation") as server:
            fields = {"prompt": [5], "temperature": 100, "ignore_eos": True}
            server.post("/v1/completions", max_tokens=WARM_UP_TOKENS, seed=1, **fields)
            before, start = stage_status(baton, cluster), time.perf_counter()
            server.post("/v1/completions", max_tokens=tokens, seed=2, **fields)
            seconds = (time.perf_counter() - start) / tokens
            after, peak = stage_status(baton, cluster), peak_bytes(pid)
    hits, misses, read = (
        after[key] - before[key] for key in ("expert_hits", "expert_misses", "expert_bytes_read")
    )
    print(
        f"| {cap_gb} GB | {peak / 1e9:.2f} GB | {in_page_cache(model) / 1e9:.2f} GB "
        f"| {hits / (hits + misses):.0%} | {read / tokens / 1e6:.0f} MB | {1 / seconds:.2f} "
        f"| {plan['tokens_per_second']:.2f} |",
        flush=True,
    )
    return 1 / seconds


def llama_rate(folder: Path, model: Path, tokens: int) -> float:
    """The better of two runs in one process, so that the second finds its experts cached."""
    command = [folder / "llama-bench", "-m", model, "-p", "0", "-n", str(tokens), "-r", "2"]
    options = ["--repack", "0", "-lm", "mmap", "-fa", "on", "-o", "json"]
    done = subprocess.run([*map(str, command), *options], capture_output=True, check=True)
    return float(max(json.loads(done.stdout)[0]["samples_ts"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--baton", type=Path, default=BUILD / "baton")
    parser.add_argument("--max-ram-gb", type=float, nargs="+", required=True)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--llama", type=Path, help="the folder of llama-bench")
    options = parser.parse_args()
    baton = Baton(options.baton)
    print("| Cap | Peak | In the page cache | Hits | Read a token | Tokens/s | Predicted |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    rates = [measure(baton, options.model, cap, options.tokens) for cap in options.max_ram_gb]
    if options.llama:
        peer = llama_rate(options.llama, options.model.resolve(), options.tokens)
        print(f"\nllama.cpp, with all the RAM: {peer:.2f} tokens/s; ratio {max(rates) / peer:.2f}")


if __name__ == "__main__":
    main()
