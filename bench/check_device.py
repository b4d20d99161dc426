#!/usr/bin/env python3
"""Checks pipelines and groups of devices against the CPU alone, and prints their speeds."""

import argparse
import random
from pathlib import Path

from harness import Baton, even_split, output_of, relative_error

TOLERANCES = {"F16": 0.02, "Q4_K": 0.08}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True)
    parser.add_argument("--kit", type=Path, required=True, help="from scripts/gpu-check --prepare")
    parser.add_argument("--count", type=int, default=1, help="of such devices")
    arguments = parser.parse_args()
    baton = Baton(arguments.kit / "bin/baton", LD_LIBRARY_PATH=str(arguments.kit / "lib"))
    model = baton.folder / "model.gguf"
    device = arguments.device

    def write_model(shape: str, kind: str) -> None:
        output_of(arguments.kit / "bin/seeded_model", shape, kind, model, env=baton.env)

    def cluster(*devices: str) -> Path:
        stages = even_split(baton.layer_count(model), len(devices))
        return baton.cluster(
            model, [s | {"device": d} for s, d in zip(stages, devices, strict=True)]
        )

    def group(*devices: str) -> Path:
        return baton.cluster(model, [{"device": d, "group": "all"} for d in devices])

    def pools(prefill: str, decode: str) -> Path:
        nodes = [{"device": prefill, "phase": "prefill"}, {"device": decode, "phase": "decode"}]
        return baton.cluster(model, nodes)

    # Between two CUDA devices, sums and caches go by NCCL.
    pair = (f"{device}:0", f"{device}:1") if arguments.count > 1 else (device, "cpu")
    print(baton("probe"))
    tokens = random.Random(1).choices(range(320), k=257)  # a full micro-batch, then one token
    passed = True
    for shape in ("llama", "qwen2", "qwen3", "gpt2", "qwen3moe"):
        for kind, tolerance in TOLERANCES.items():
            write_model(shape, kind)
            expected = baton.logits(cluster("cpu"), tokens)
            for layout, devices in ((cluster, pair), (cluster, ("cpu", device)), (group, pair)):
                actual = baton.logits(layout(*devices), tokens)
                error = max(
                    relative_error(actual, expected), relative_error(actual[-1], expected[-1])
                )
                passed &= error < tolerance
                print(f"{shape} {kind}, {layout.__name__} {devices}: error {error:.1e}", flush=True)

    write_model("llama", "F32")
    prompt = ["--tokens", ",".join(map(str, tokens)), "-n", 4]
    alone = baton("run", cluster(device), *prompt)
    if baton("run", pools(*pair), *prompt) != alone:
        raise SystemExit(f"pools on {pair} change the reply")

    write_model("llama-1b", "Q4_0")
    for pipeline in (["cpu"], [device, "cpu"], [device]):
        figures = baton.bench(cluster(*pipeline), 1024, 128)
        print(
            f"llama-1b Q4_0 on {' + '.join(pipeline)}: "
            f"prefill {figures['prefill_tokens_per_second']:.0f} tokens/s, "
            f"decode {figures['decode_tokens_per_second']:.1f}"
        )
    if not passed:
        raise SystemExit(f"outside the tolerances {TOLERANCES}")


if __name__ == "__main__":
    main()
