"""`fibo train`."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..files.toml import read_toml
from ..training.config import DatasetSettings, ScoreSettings, TrainConfig
from ..training.dataset import read_dataset
from ..training.loop import Cancelled, train
from ..training.scoring import score_dataset
from .comfyui import locate_model
from .console import console
from .loading import load_pipeline

HELPER_MODELS = ("repa_model", "aesthetic_model", "preference_model")


def read_config(args: Namespace) -> dict[str, Any]:
    """The file's settings, under those of the command line."""
    values = read_toml(args.config) if args.config else {}
    if isinstance(values.get("constants"), dict):
        values["constants"] = json.dumps(values["constants"], default=str)
    return values | {name: value for name in ("stage", "steps", "size") if (value := getattr(args, name)) is not None}


def run(args: Namespace) -> None:
    values = read_config(args)
    dino, *scorers = (Path(locate_model(str(values.pop(name)))) if name in values else None for name in HELPER_MODELS)
    settings = DatasetSettings.of({name: values.pop(name) for name in DatasetSettings.model_fields if name in values})
    scoring = ScoreSettings.of({name: values.pop(name) for name in ScoreSettings.model_fields if name in values})
    config = TrainConfig.of(values)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=not torch.cuda.is_available())  # joins the other processes and picks this one's GPU
    dataset = read_dataset(args.data, settings, ignore=args.out)
    pipeline = load_pipeline(args.model, args.lora, args.dtype)
    if any(scorers) or scoring.keep_best < 100:
        dataset = score_dataset(dataset, scorers[0], scorers[1], scoring.keep_best, pipeline.device)
    with console(args.out) as monitor:
        try:
            result = train(pipeline, dataset, config, args.out, monitor, dino)
        except Cancelled:
            monitor.note("Saved. The same command resumes the run.")
            raise KeyboardInterrupt from None
    if not monitor.quiet:
        print(result.path)
