"""Loading the model that a command's options name."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..checkpoint.folder import DEMO, DEMO_NOTE
from ..checkpoint.lora import TEXT_ENCODER, TRANSFORMER, lora_updates, merge_updates, read_lora
from ..expand.request import Writer
from ..sampling.pipeline import Pipeline
from ..sampling.placement import NO_BFLOAT16, best_device, best_dtype
from .arguments import LoraChoice
from .comfyui import local_writer, locate_model


def load_pipeline(model: str, loras: Sequence[LoraChoice], precision: str | None) -> Pipeline:
    pipeline = Pipeline.load(locate_model(model), getattr(torch, precision) if precision else None)
    for path, strength in loras:
        lora = read_lora(path)
        for component, network in ((TRANSFORMER, pipeline.transformer), (TEXT_ENCODER, pipeline.encoder)):
            merge_updates(network, lora_updates(lora, network, component), strength)
    if not precision and pipeline.device.type == "cuda" and pipeline.dtype == torch.float32:
        print(f"note: {NO_BFLOAT16.format(flag='--dtype float16')}", file=sys.stderr)
    if model == DEMO:
        print(f"note: {DEMO_NOTE}", file=sys.stderr)
    return pipeline


def model_settings(args: Namespace, pipeline: Pipeline) -> dict[str, Any]:
    """For a PNG's record of how it was made."""
    return {"model": Path(args.model).name, "loras": [*map(str, args.lora)], "dtype": str(pipeline.dtype)[6:]}


def device_and_dtype(precision: str | None) -> tuple[torch.device, torch.dtype]:
    device = best_device()
    return device, getattr(torch, precision) if precision else best_dtype(device)


def load_writer(folder: Path, precision: str | None, messages: str) -> Writer:
    from ..expand.local import loading

    return loading.load_writer(folder, *device_and_dtype(precision), messages, local_writer)
