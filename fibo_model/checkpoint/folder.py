"""A whole model in the published layout."""

import json
from pathlib import Path
from typing import Any

import torch

from ..errors import FiboError
from . import scheduler
from .files import Tensors, read_json, write_tensors
from .locate import INDEX
from .variants import DEFAULTS_KEY, Defaults

DEMO = "demo"
DEMO_NOTE = "This is the demo model, not FIBO. It draws simple shapes at 256x256, in 8 steps at CFG 1."
DEMO_FOLDER = Path(__file__).parents[1] / "demo" / "model"
DEMO_WRITER = DEMO_FOLDER.with_name("writer")
FIBO_2 = "Fibo 2.0, another architecture, which newer ComfyUI runs with its own loaders"
COMPONENTS = ("transformer", "text_encoder", "vae")
UNFINISHED = "download-unfinished"  # a file that marks a folder until its last file has arrived


def require_finished(folder: Path) -> None:
    if (folder / UNFINISHED).exists():
        raise FiboError(f"The download into {folder} is not finished. Start it again to resume.")


def model_folder(name: str | Path) -> Path:
    """The folder that `name` means, once it is known to be laid out as a FIBO model."""
    folder = DEMO_FOLDER if name == DEMO else Path(name)
    require_finished(folder)
    if not (folder / INDEX).is_file():
        expected = f"a model folder with {INDEX}, transformer/, text_encoder/, tokenizer/ and vae/"
        raise FiboError(f"{folder / INDEX} is missing; {expected} was expected.")
    if "Fibo2" in str(read_json(folder / INDEX).get("_class_name")):
        raise FiboError(f"{folder} holds {FIBO_2}.")
    return folder


def write_folder(
    folder: Path,
    components: dict[str, tuple[dict[str, Any], Tensors]],
    tokenizer: str,
    defaults: Defaults,
    dtype: torch.dtype,
) -> None:
    """Each component's config and weights, narrowed to `dtype`. The folder gets its name once it is complete."""
    partial = folder.with_name(f"{folder.name}.partial")
    for name, (config, tensors) in components.items():
        narrowed = {key: t.to(dtype) if t.itemsize > dtype.itemsize else t for key, t in tensors.items()}
        stem = "model" if name == "text_encoder" else "diffusion_pytorch_model"
        write_tensors(partial / name / f"{stem}.safetensors", narrowed, {"format": "pt"})
        (partial / name / "config.json").write_text(json.dumps(config, indent=1))
    (partial / "tokenizer").mkdir(exist_ok=True)
    (partial / "tokenizer" / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    (partial / scheduler.FILE).parent.mkdir(exist_ok=True)
    (partial / scheduler.FILE).write_text(defaults.scheduler.model_dump_json(indent=1))
    (partial / INDEX).write_text(json.dumps({DEFAULTS_KEY: defaults.as_json()}, indent=1))
    partial.rename(folder)
