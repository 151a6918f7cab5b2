"""What a finished batch leaves beside its pictures: a manifest, contact sheets, and pairs for the DPO stage."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ImageOps

from ..files.csv_files import write_csv
from ..files.images import read_image
from ..files.ownership import BATCH_SHEET, has_mark, replaceable_name
from ..files.png import save_png
from ..files.sheets import labelled_sheet
from .folder import MANIFEST, PAIRS, REJECTED, SHEETS, BatchFolder
from .jobs import Job

CELL, COLUMNS, ROWS = 256, 6, 10


class Summary(NamedTuple):
    sheets: list[Path]
    failing: list[str]  # a line for each picture that the check still faults
    pairs: int


def _write_sheets(folder: BatchFolder, jobs: Sequence[Job], notes: list[str], columns: int) -> list[Path]:
    page, paths = columns * ROWS, []
    for earlier in (folder.path / SHEETS).glob("*.png"):
        if has_mark(earlier, BATCH_SHEET):
            earlier.unlink(missing_ok=True)
    for number in range(math.ceil(len(jobs) / page)):
        part = slice(number * page, (number + 1) * page)
        images = [ImageOps.contain(read_image(folder.file(job)), (CELL, CELL)) for job in jobs[part]]
        labels = [
            "\n".join(filter(None, (job.name, job.label[:120], note))) for job, note in zip(jobs[part], notes[part])
        ]
        cell = max(image.width for image in images), max(image.height for image in images)
        paths.append(replaceable_name(folder.path / SHEETS / f"{number + 1}.png", BATCH_SHEET))
        save_png(labelled_sheet(images, labels, min(columns, len(images)), cell), paths[-1], **{BATCH_SHEET: True})
    return paths


def write_reports(folder: BatchFolder, jobs: Sequence[Job], columns: int = COLUMNS) -> Summary | None:
    """None while another process has still to draw some of the jobs."""
    records: list[Any] = [*map(folder.record, jobs)]
    if None in records:
        return None
    own = [*dict.fromkeys(column for job in jobs for column in job.cells)]
    failed = [", ".join(record.get("failed", ())) for record in records]
    checks = ["" if "failed" not in record else "failed" if record["failed"] else "passed" for record in records]
    rows = (
        [folder.file(job).name, "{}x{}".format(*job.size), record["seed"], check, faults, job.where, job.wire]
        + [job.cells.get(column, "") for column in own]
        for job, record, check, faults in zip(jobs, records, checks, failed)
    )
    header = ["file", "size", "seed", "check", "failed", "source", "caption"]
    write_csv(folder.path / MANIFEST, header + [f"table: {column}" for column in own], rows)

    paired = [job for job in jobs if folder.recipe.get("best_of", 1) > 1 and folder.file(job, rejected=True).exists()]
    if paired:  # with ./ in front, no name reads as a formula
        pairs = ([f"./{job.name}.png", f"{REJECTED}/{job.name}.png", job.wire] for job in paired)
        write_csv(folder.path / PAIRS, ["file_name", "rejected_file_name", "caption"], pairs)
    sheets = _write_sheets(folder, jobs, [faults and f"FAILED: {faults}" for faults in failed], columns)
    return Summary(sheets, [f"{job.name}.png: {faults}" for job, faults in zip(jobs, failed) if faults], len(paired))
