"""What the benchmarks share: options, timing and random weights."""

import argparse
import platform
import sys
import time
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the helpers in tests/support

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
TEXT_TOKENS = 1160
STATES = 37


def options(description, sizes, cpu_dtype=torch.bfloat16, **more):
    """`more` are further options with their defaults: numbers, or lists of names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sizes", type=int, nargs="+", default=sizes)
    parser.add_argument(
        "--dtype", type=lambda name: getattr(torch, name), default=torch.bfloat16 if ON_GPU else cpu_dtype
    )
    parser.add_argument("--blocks", type=int, nargs=2, default=(8, 38) if ON_GPU else (1, 4), help="dual, single")
    parser.add_argument("--repeats", type=int, default=4 if ON_GPU else 2, help="the fastest counts")
    for name, default in more.items():
        kind = {"nargs": "+", "choices": default} if isinstance(default, list) else {"type": int}
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, **kind)
    args = parser.parse_args()
    hardware = torch.cuda.get_device_name() if ON_GPU else f"{platform.machine()}, {torch.get_num_threads()} threads"
    print(f"{hardware}; torch {torch.__version__}; {vars(args)}", flush=True)
    return args


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def timed(run, repeats):
    """The least seconds that `run` took, and its result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        if ON_GPU:
            torch.cuda.synchronize()
        best = min(best, time.perf_counter() - start)
    return best, result


def transformer_pair(blocks, dtype):
    """diffusers' transformer at real width, and ours on the same weights."""
    from diffusers import BriaFiboTransformer2DModel

    from fibo_model.networks.transformer import Transformer, TransformerConfig

    torch.manual_seed(0)
    with DEVICE:
        theirs = BriaFiboTransformer2DModel(in_channels=48, num_layers=blocks[0], num_single_layers=blocks[1]).to(dtype)
    with torch.device("meta"):
        ours = Transformer(TransformerConfig(dual_blocks=blocks[0], single_blocks=blocks[1]))
    ours.load_state_dict(theirs.state_dict(), assign=True)
    return ours.requires_grad_(False), theirs.requires_grad_(False)
