"""A batch's folder. Each picture records what it was drawn from, so the folder itself says what is left to do."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL.Image import Image

from ..errors import FiboError
from ..files.atomic import remove_scratch, unused
from ..files.images import open_image
from ..files.ownership import BATCH, BATCH_MANIFEST, BATCH_PAIRS, has_mark, is_replaceable
from ..files.png import save_png
from .jobs import Job

MANIFEST, PAIRS, SHEETS, REJECTED, REPLACED = "manifest.csv", "metadata.csv", "sheets", "rejected", "replaced"


class BatchFolder:
    """`recipe` is whatever else decides a picture, such as the model and the steps. `chunks` go into each PNG."""

    def __init__(self, path: Path, recipe: dict[str, Any], chunks: dict[str, Any] | None = None) -> None:
        """With `chunks` None, the pictures hold no caption or settings."""
        self.path, self.recipe, self.chunks = path, recipe, chunks

    def file(self, job: Job, rejected: bool = False) -> Path:
        return (self.path / REJECTED if rejected else self.path) / f"{job.name}.png"

    def _key(self, job: Job) -> str:
        return hashlib.sha256(json.dumps([job.wire, job.size, job.seed, self.recipe]).encode()).hexdigest()[:24]

    def record(self, job: Job) -> dict[str, Any] | None:
        """What the job's picture says of itself, or None if it has yet to be drawn as the job now is."""
        if not has_mark(self.file(job), BATCH):
            return None
        with open_image(self.file(job)) as image:
            record = json.loads(image.info[BATCH])
        return record if record["key"] == self._key(job) else None

    def left_to_draw(self, jobs: Sequence[Job]) -> list[Job]:
        todo = []
        for job in jobs:
            if self.record(job) is None:
                todo.append(job)
            else:
                remove_scratch(self.file(job))
        return todo

    def require_room(self, jobs: Sequence[Job]) -> None:
        marks = [(self.path / MANIFEST, BATCH_MANIFEST), *((self.file(job), BATCH) for job in jobs)]
        if self.recipe.get("best_of", 1) > 1:
            marks += [(self.path / PAIRS, BATCH_PAIRS), *((self.file(job, rejected=True), BATCH) for job in jobs)]
        if taken := next((path for path, mark in marks if not is_replaceable(path, mark)), None):
            raise FiboError(f"{taken} exists, and no batch made it. Move it, or choose another folder or name.")

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            (self.path / REPLACED).mkdir(exist_ok=True)
            path.replace(unused(self.path / REPLACED / path.name))

    def save(self, job: Job, image: Image, record: dict[str, Any], loser: Image | None = None) -> None:
        """An earlier picture of that name goes to `replaced`. The winner is written last, and marks the job as done."""
        self._set_aside(self.file(job))
        if has_mark(rejected := self.file(job, rejected=True), BATCH):
            rejected.unlink()
        chunks = {BATCH: record | {"key": self._key(job)}} | (self.chunks or {})
        for picture, path in ((loser, rejected), (image, self.file(job))):
            if picture:
                save_png(picture, path, None if self.chunks is None else job.wire, **chunks)
