"""Runs llama.cpp's benchmarks."""

import json
from dataclasses import dataclass
from pathlib import Path

from harness import Baton, output_of


@dataclass(frozen=True)
class Load:
    """What a measurement runs. With no tokens to generate it times the prompt."""

    prompt: int
    gen: int = 0
    streams: int = 1

    def own_rate(self, baton: Baton, cluster: Path) -> float:
        figures = baton.bench(cluster, self.prompt, self.gen, self.streams)
        return figures["decode_tokens_per_second" if self.gen else "prefill_tokens_per_second"]

    def peer_rate(self, folder: Path, model: Path, *options: object) -> float:
        common = ["-m", model.resolve(), *options]
        if self.streams == 1:
            depth = self.prompt if self.prompt > 1 else 0
            counts = ["-p", 0, "-d", depth] if self.gen else ["-p", self.prompt]
            words = [*common, *counts, "-n", self.gen, "-r", 1, "-o", "json"]
            return float(json.loads(output_of(folder / "llama-bench", *words))[0]["avg_ts"])
        counts = ["-npp", self.prompt, "-ntg", self.gen, "-npl", self.streams]
        words = [*common, *counts, "-c", 1024, "--output-format", "jsonl"]
        report = output_of(folder / "llama-batched-bench", *words)
        line = next(line for line in report.splitlines() if line.startswith("{"))
        return float(json.loads(line)["speed_tg"])
