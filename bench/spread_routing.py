#!/usr/bin/env python3
"""Rewrites a throwaway GGUF with random weights, in place, so that its routing is evenly spread.

Such a model soon has much the same hidden state whatever the token, and so favours a few experts.
With an embedding far larger than all that the layers add, each token picks experts of its own.
"""

import argparse
from pathlib import Path

import gguf
import numpy as np

GAIN = 4096
Q4_K_BLOCK_HALVES = 72  # the first two are the block's scales


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    reader = gguf.GGUFReader(parser.parse_args().model, "r+")
    table = next(tensor for tensor in reader.tensors if tensor.name == "token_embd.weight")
    if table.tensor_type != gguf.GGMLQuantizationType.Q4_K:
        raise SystemExit("the embedding must be Q4_K, as it is in Q4_K_M")
    table.data.view(np.float16).reshape(-1, Q4_K_BLOCK_HALVES)[:, :2] *= GAIN
    reader.data.flush()


if __name__ == "__main__":
    main()
