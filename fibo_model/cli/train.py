"""`fibo train`."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..files.toml import read_toml
from ..training.config import DatasetSettings, ScoreSettings, Settings, TrainConfig
from ..training.dataset import read_dataset
from ..training.loop import Cancelled
from ..training.scoring import score_dataset
from ..training.stages import train
from .comfyui import locate_lora, locate_model
from .console import Console, console
from .loading import load_pipeline

S = TypeVar("S", bound=Settings)
HELPER_MODELS = ("repa_model", "aesthetic_model", "preference_model")
# Settings that are one text in a node, and may be a list in a file.
SEPARATORS = {
    "sample_caption": "\n---\n",
    "exclude": "\n",
    "blocks": ", ",
    "size_shares": ", ",
    "take": "",
    "tasks": " ",
    "log_with": " ",
}


def _as_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)


def read_config(args: Namespace, *flags: str) -> dict[str, Any]:
    """The file's settings, under those of the command line."""
    values = read_toml(args.config) if args.config else {}
    for name, value in values.items():
        if name in SEPARATORS or (name == "constants" and isinstance(value, dict)):
            values[name] = SEPARATORS.get(name, "").join(map(_as_text, value if isinstance(value, list) else [value]))
    return values | {name: value for name in flags if (value := getattr(args, name)) is not None}


def take_settings(kind: type[S], values: dict[str, Any]) -> S:
    return kind.of({name: values.pop(name) for name in kind.model_fields if name in values})


@contextmanager
def training_console(out: Path, log_with: str | None) -> Iterator[Console]:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=not torch.cuda.is_available())  # joins the other processes and picks this one's GPU
    with console(out) as monitor:
        monitor.log_with = None if log_with is None else log_with.replace(",", " ").split()
        try:
            yield monitor
        except Cancelled:
            monitor.note("Saved. The same command resumes the run.")
            raise KeyboardInterrupt from None


def run(args: Namespace) -> None:
    values = read_config(args, "stage", "steps", "size")
    dino, *scorers = (Path(locate_model(str(values.pop(name)))) if name in values else None for name in HELPER_MODELS)
    start = locate_lora(str(values.pop("continue_from"))) if "continue_from" in values else None
    settings, scoring = take_settings(DatasetSettings, values), take_settings(ScoreSettings, values)
    log_with, config = values.pop("log_with", None), TrainConfig.of(values)
    with training_console(args.out, log_with) as monitor:
        dataset = read_dataset(args.data, settings, args.out, partial(monitor.preparing, "Checking images"))
        pipeline = load_pipeline(args.model, args.lora, args.dtype)
        if any(scorers) or scoring.keep_best < 100:
            scored = partial(monitor.preparing, "Scoring images")
            dataset = score_dataset(dataset, scorers[0], scorers[1], scoring.keep_best, pipeline.device, scored)
        result = train(pipeline, dataset, config, args.out, monitor, dino, start)
        for line in (*result.summary, *[f"Samples: {result.grid}"] * bool(result.grid)):
            monitor.note(line)
    if not monitor.quiet:
        print(result.path)
