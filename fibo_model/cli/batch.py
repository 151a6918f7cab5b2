"""`fibo batch`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..batch.folder import MANIFEST, PAIRS, BatchFolder
from ..batch.jobs import Job, checked_jobs, read_sizes
from ..batch.reports import write_reports
from ..batch.rows import RowDefaults, Rows, Table, caption_rows
from ..batch.runner import Judge, Runner, share_of
from ..caption import read_caption
from ..caption.files import load_captions
from ..errors import FiboError
from ..evaluate.check import check
from ..sampling.pipeline import Pipeline
from .caption import text_from
from .comfyui import locate_model
from .loading import load_pipeline, model_settings
from .pictures import painter_for, remark
from .writing import open_writer, read_library


def _rows(args: Namespace, defaults: RowDefaults) -> Rows:
    if args.table.is_dir():
        if args.caption:
            raise FiboError("--caption is the base of a table. A folder's captions are drawn as they are.")
        captions, others = load_captions(args.table)
        remark(*(f"{file.name} has no caption." for file in others[:20]))
        return caption_rows([*captions.values()], [file.stem for file in captions], [], defaults)
    table = Table(args.table, read_caption(text_from(args.caption, or_text=True)) if args.caption else {})
    remark(*table.remarks)
    return table.rows(defaults)


def _recipe(args: Namespace, pipeline: Pipeline) -> dict[str, Any]:
    """With the sizes and dates of the model's files, since a LoRA may be trained again under its old name."""
    model = Path(locate_model(args.model))
    files = [*sorted(model.glob("transformer/*.safetensors")), *(lora.path for lora in args.lora)]
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return model_settings(args, pipeline) | {"files": stamps}


def _judge(name: str) -> Judge:
    writer = open_writer(name)
    return lambda image, caption: check(writer, image, caption).failed


def take_own_gpu() -> None:
    """Under `accelerate launch`. The processes share the rows and never wait for each other."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))


def draw_jobs(
    args: Namespace, pipeline: Pipeline, jobs: list[Job], vlm: str | None = None, best_of: int = 1
) -> BatchFolder:
    """This process's share of them."""
    mine = share_of(jobs, int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
    with painter_for(args, pipeline, shows_passes=False) as painter, tqdm(desc="drawing", delay=0.1) as bar:
        settings = {name: getattr(painter, name) for name in ("steps", "cfg", "negative")}
        recipe = _recipe(args, pipeline) | {"vlm": vlm, "best_of": best_of} | settings
        folder = BatchFolder(args.out, recipe, {"fibo_recipe": settings | model_settings(args, pipeline)})
        folder.require_room(jobs)

        def progress(done: int, total: int, _: str) -> None:
            bar.total = total
            bar.update(done - bar.n)

        drawn = Runner(painter, folder, _judge(vlm) if vlm else None, best_of, progress).run(mine)
    remark(f"Drew {drawn:,}; {len(mine) - drawn:,} were up to date.")
    return folder


def run(args: Namespace) -> None:
    if args.best_of > 1 and not args.vlm:
        raise FiboError("--best-of needs --vlm, which tells the best.")
    take_own_gpu()
    sizes, library = read_sizes(" ".join(args.size)), read_library(args.library)
    pipeline = load_pipeline(args.model, args.lora, args.dtype)
    defaults = RowDefaults(sizes or [(pipeline.defaults.size,) * 2], args.seed, library)
    jobs = checked_jobs(_rows(args, defaults), pipeline.tokenizer)
    if summary := write_reports(draw_jobs(args, pipeline, jobs, args.vlm, args.best_of), jobs):
        remark(*(f"still fails: {line}" for line in summary.failing[:20]))
        remark(*[f"{summary.pairs:,} pairs for the dpo stage are in {args.out / PAIRS}."] * bool(summary.pairs))
        print(args.out / MANIFEST)
