"""Inspire over a dataset folder. Each caption is a file beside its image, so a stopped run has lost nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ..caption.files import to_readable
from ..data.folder import Folder
from ..errors import FiboError
from ..files.atomic import atomic
from ..files.images import read_image
from .messages import MAX_PIXELS
from .operations import write_caption
from .request import BadAnswer, Request, Writer


@dataclass
class CaptioningJob:
    """`todo` maps each image without a caption to the file that will hold it."""

    folder: Path
    todo: dict[Path, Path] = field(default_factory=dict)
    written: int = 0
    kept: int = 0
    skipped: list[str] = field(default_factory=list)

    def report(self) -> str:
        counts = f"Captions written: {self.written}. Already there: {self.kept}. Skipped: {len(self.skipped)}."
        return "\n".join([counts, *(f"  {line}" for line in self.skipped)])


def plan_captioning(path: Path) -> CaptioningJob:
    folder = Folder(path)
    found = CaptioningJob(folder.path)
    if not folder.images:
        raise FiboError(f"{folder.path} has no images.")
    rows = folder.rows()
    for row in rows:
        if row.fault or not isinstance(row.image, Path):
            found.skipped.append(f"{row.where}: {row.fault}")
        elif row.caption.strip():
            found.kept += 1
        elif row.references:
            found.skipped.append(f"{row.where}: An edit needs its instruction as its caption.")
        elif target := folder.new_sidecar(row.image):
            found.todo[row.image] = target
        else:
            name = folder.name(row.image.with_suffix(".json"))
            found.skipped.append(f"{name} holds no caption. Delete it to have it written.")
    found.skipped += [f"{name}: No row of the metadata file names it." for name in folder.unnamed(rows)]
    found.skipped += folder.left_out
    return found


def caption_folder(
    work: CaptioningJob, writer: Writer, request: Request, progress: Callable[[int, str], object]
) -> None:
    """`progress` is given the image's number and its caption so far."""
    failures = []
    for number, (source, target) in enumerate(work.todo.items()):
        try:
            asked = replace(request, images=(read_image(source, int(MAX_PIXELS**0.5)),))
        except FiboError as error:
            work.skipped.append(f"{source.name}: {error}")
            continue
        try:
            written = write_caption(writer, asked, partial(progress, number))
        except BadAnswer as error:
            failures.append(f"{source.relative_to(work.folder).as_posix()}: {error}")
            work.skipped.append(failures[-1])
            continue
        except FiboError as error:
            raise FiboError(f"Stopped at {source.name}, after {work.written} captions. {error}") from None
        if target.exists():  # the user wrote one meanwhile
            work.kept += 1
            continue
        with atomic(target) as file:
            file.write_bytes(to_readable(written.caption))
        work.written += 1
    if failures and not (work.written or work.kept):
        raise FiboError(f"No image got a caption. The first of {len(failures)} failures was {failures[0]}")
