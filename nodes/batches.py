"""A table or a list of captions, drawn straight to files."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import comfy.model_management as management
from comfy.cli_args import args
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker, is_link

from ..fibo_model.batch.folder import BatchFolder
from ..fibo_model.batch.jobs import Job, checked_jobs, read_sizes
from ..fibo_model.batch.reports import COLUMNS, write_reports
from ..fibo_model.batch.rows import RowDefaults, Table, caption_rows
from ..fibo_model.batch.runner import Runner
from ..fibo_model.caption import read_caption
from ..fibo_model.caption.library import Library
from ..fibo_model.errors import FiboError
from ..fibo_model.evaluate.check import check
from ..fibo_model.files.images import read_image
from ..fibo_model.training.config import DatasetSettings
from ..fibo_model.training.dataset import read_dataset
from . import painting
from .common import as_batch, caption_input, library_input, schema, show_status, status
from .datasets import DatasetType
from .expanders import VlmType
from .folders import NONE, choose, output_folder, table_files
from .native.clip import Tokenizer
from .native.painter import ComfyPainter
from .native.writers import as_writer
from .sweeps import read_layout

SHEETS_SHOWN = 8


def _made_by(prompt: Any, value: Any) -> Any:
    """A digest of the nodes that an input comes from, and of their settings."""
    if not is_link(value):
        return value
    node = prompt.get_node(value[0])
    inputs = {name: _made_by(prompt, each) for name, each in node["inputs"].items()}
    return hashlib.sha256(json.dumps([node["class_type"], value[1], inputs], sort_keys=True).encode()).hexdigest()


def _folder_for(table: Path) -> str:
    """Without the number that ComfyUI gives a second upload of the same name."""
    return re.sub(r"[^\w +()-]", "_", re.sub(r" \(\d+\)$", "", table.stem))[:80].strip(" +()-") or "table"


class FiboTable(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTable",
            "FIBO Table",
            "Draws every row of a table, or every caption of a list, into a folder. Run it again to resume.",
            menu="drawing",
            inputs=[
                *painting.model_inputs(),
                caption_input(tooltip="The table's base caption. With no table, a list of captions.", optional=True),
                VlmType.Input("vlm", optional=True, tooltip="A vision model that checks each picture."),
                caption_input("names", "For a list of captions: each one's file name.", optional=True),
                caption_input("layout", "For a sweep's captions: its layout, for the sheet.", optional=True),
                io.Combo.Input("table", [*table_files()], tooltip="A CSV or JSONL file in ComfyUI's input folder."),
                io.String.Input(
                    "folder", default="", optional=True, tooltip="In output/fibo-batch. If empty, the table's name."
                ),
                io.String.Input(
                    "sizes", default="", optional=True, tooltip="For rows that give none, such as: 1024x1024, 832x1248."
                ),
                io.Int.Input(
                    "best_of",
                    default=1,
                    min=1,
                    max=16,
                    optional=True,
                    tooltip="With vlm: keep the best of so many seeds.",
                ),
                *painting.sampling_inputs(),
                library_input(),
            ],
            outputs=[
                io.Image.Output("sheet", tooltip="The first contact sheet."),
                io.String.Output("report", tooltip="What was drawn, and what still fails the check."),
                DatasetType.Output("pairs", tooltip="With best_of: winners and losers, for FIBO Train's dpo stage."),
            ],
            hidden=[io.Hidden.dynprompt, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_input_list=True,
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return float("nan")  # never cached: the folder says what is left to draw

    @classmethod
    def _jobs(
        cls, painter: Any, file: Path | None, captions: list[str], names: list[str], given: Any
    ) -> tuple[list[Job], list[str]]:
        library = Library.read(given.get("library", ""), "library")
        defaults = RowDefaults(read_sizes(given.get("sizes", "")) or [(painter.size,) * 2], painter.seed, library)
        tokenizer = painter.clip.tokenizer
        count = tokenizer.captions if isinstance(tokenizer, Tokenizer) else len
        if file:
            if len(captions) > 1:
                raise FiboError(
                    "A table takes one base caption, but a list came in. Set table to none to draw the list."
                )
            table = Table(file, read_caption("".join(captions)))
            return checked_jobs(table.rows(defaults), count), table.remarks
        labels = read_layout(given["layout"]).labels if "layout" in given else []
        if not captions or {len(names), len(labels)} - {0, len(captions)}:
            raise FiboError("Choose a table, or connect captions, with one name for each if they have names.")
        return checked_jobs(caption_rows([*map(read_caption, captions)], names, labels, defaults), count), []

    @classmethod
    def execute(cls, caption: Any = (), names: Any = (), **lists: list[Any]) -> io.NodeOutput:
        given = {name: values[0] for name, values in lists.items()}
        file, best_of, vlm = choose(table_files(), given.get("table", NONE)), given.get("best_of", 1), given.get("vlm")
        if best_of > 1 and vlm is None:
            raise FiboError("best_of needs a vlm, which tells the best.")
        settings = {name: given[name] for name in ("seed", "steps", "cfg", "negative", "size") if name in given}
        painter = ComfyPainter.of(given["model"], given["clip"], given["vae"], **settings)
        jobs, remarks = cls._jobs(painter, file, [*caption], [*names], given)

        prompt, name = (
            cls.hidden.dynprompt,
            given.get("folder", "").strip() or (_folder_for(file) if file else "captions"),
        )
        links = prompt.get_node(cls.hidden.unique_id)["inputs"]
        recipe = {key: _made_by(prompt, links.get(key)) for key in ("model", "clip", "vae", "vlm")}
        recipe |= {key: getattr(painter, key) for key in ("steps", "cfg", "negative")} | {"best_of": best_of}
        chunks = None if args.disable_metadata else {"prompt": cls.hidden.prompt, **(cls.hidden.extra_pnginfo or {})}
        folder = BatchFolder(output_folder("fibo-batch", name), recipe, chunks)
        folder.require_room(jobs)

        def progress(done: int, total: int, job: str) -> None:
            show_status(cls.hidden.unique_id, f"{done:,} of {total:,}: {job}")

        def judge(image: Any, wanted: Any) -> list[str]:
            return check(
                as_writer(vlm), image, wanted, lambda _: management.throw_exception_if_processing_interrupted()
            ).failed

        drawn = Runner(painter, folder, None if vlm is None else judge, best_of, progress).run(jobs)
        summary = write_reports(folder, jobs, read_layout(given["layout"]).columns if "layout" in given else COLUMNS)
        assert summary
        lines = [f"Drew {drawn:,}; {len(jobs) - drawn:,} were up to date. They are in fibo-batch/{name}.", *remarks]
        lines += [f"Still fails: {line}" for line in summary.failing[:50]]
        sheets = [*map(read_image, summary.sheets[:SHEETS_SHOWN])]
        pairs = read_dataset(folder.path, DatasetSettings.of({})) if summary.pairs else ExecutionBlocker(None)
        return io.NodeOutput(as_batch(sheets[0]), "\n".join(lines), pairs, ui=status(*lines, pictures=sheets))


NODES = [FiboTable]
