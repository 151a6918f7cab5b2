"""TaBR over a folder. Each caption and image is kept under a hash of what it depends on, so a run resumes."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from PIL.Image import Image

from ..caption import CaptionData, read_caption, require_fields, tidy, to_wire, with_scores
from ..caption.files import to_readable
from ..caption.limits import MAX_BYTES
from ..caption.paths import take_from
from ..data.folder import Folder
from ..errors import FiboError, naming
from ..expand.request import BadAnswer
from ..files.atomic import atomic
from ..files.images import read_image
from ..files.png import save_png
from ..files.text import read_text
from ..sampling.pipeline import Pipeline, Sampling
from ..sampling.sizes import bucket_for

Track = Callable[[list["Original"], str], Iterable["Original"]]  # a progress bar


@dataclass(frozen=True)
class Original:
    name: str
    file: Path
    digest: str
    aspect: float
    caption: str  # the folder's own, if any


def file_stamps(*paths: Path) -> list[Any]:
    """Names, sizes and times, which tell one model from another without reading its weights."""
    files = sorted(file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _key(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def read_originals(path: Path, out: Path, skipped: list[str]) -> list[Original]:
    folder, originals = Folder(path, out), []
    for row in folder.rows():
        try:
            if not isinstance(row.image, Path):
                raise FiboError(row.fault)
            image, digest = read_image(row.image, 128), hashlib.sha256(row.image.read_bytes()).hexdigest()
            originals.append(
                Original(
                    name=folder.name(row.image),
                    file=row.image,
                    digest=digest,
                    aspect=image.width / image.height,
                    caption=row.caption,
                )
            )
        except FiboError as error:
            skipped.append(f"{row.where}: {error}")
    return originals


def written_captions(
    originals: list[Original],
    out: Path,
    identity: Any,
    describe: Callable[[Image], CaptionData],
    track: Track,
    skipped: list[str],
) -> dict[Original, str]:
    """`identity` is whatever decides what `describe` writes."""
    files = {each: out / "captions" / f"{_key(identity, each.digest)}.json" for each in originals}
    for each in track([each for each in originals if not files[each].exists()], "captioning"):
        try:
            caption = describe(read_image(each.file, 1024))
        except BadAnswer as error:
            skipped.append(f"{each.name}: {error}")
            del files[each]
            continue
        with atomic(files[each]) as partial:
            partial.write_bytes(to_readable(caption))
    return {each: read_text(file, MAX_BYTES) for each, file in files.items()}


def caption_to_draw(text: str, fields: list[str]) -> CaptionData:
    """The caption to draw from: only these fields, if any are named."""
    caption = tidy(require_fields(read_caption(text)))
    caption = take_from({}, caption, fields)[0] if fields else caption
    if not caption:
        raise FiboError(
            f"Its caption has no {fields[0]}." if fields else "It has no caption. Give --vlm to write them."
        )
    return with_scores(caption)


def reconstruct(
    captions: dict[Original, CaptionData],
    out: Path,
    identity: Any,
    load: Callable[[], Pipeline],
    sampling: Sampling,
    track: Track,
) -> dict[Original, Path]:
    """Each in its original's shape, with the area of `sampling`. The model is loaded only if one is missing."""
    pipeline, jobs = cache(load), {}
    for each, caption in captions.items():
        width, height = bucket_for(each.aspect, sampling.width)
        settings = replace(sampling, width=width, height=height)
        jobs[each] = settings, out / "images" / f"{_key(identity, asdict(settings), to_wire(caption))}.png"
    for each in track([each for each, (_, file) in jobs.items() if not file.exists()], "drawing"):
        settings, file = jobs[each]
        with naming(each.name):
            image = pipeline().generate(captions[each], settings)
        save_png(image, file, to_wire(captions[each]), fibo_settings=asdict(settings))
    return {each: file for each, (_, file) in jobs.items()}


def given_images(originals: list[Original], path: Path, skipped: list[str]) -> dict[Original, Path]:
    """Another model's reconstructions, under the originals' names with any ending."""
    folder, found = Folder(path), {}
    by_stem = {str(Path(folder.name(file)).with_suffix("")).casefold(): file for file in folder.images}
    for each in originals:
        if file := folder.find(each.name) or by_stem.get(str(Path(each.name).with_suffix("")).casefold()):
            found[each] = file
        else:
            skipped.append(f"{each.name}: {path.name} has no image of this name.")
    return found
