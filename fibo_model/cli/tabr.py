"""`fibo tabr`."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..caption import CaptionData, to_wire
from ..caption.paths import resolve_path, split_paths, split_setting
from ..checkpoint.folder import model_folder
from ..checkpoint.variants import defaults_of
from ..data.dino import Dino
from ..errors import FiboError
from ..evaluate.reconstruction import (
    Original,
    caption_to_draw,
    file_stamps,
    given_images,
    read_originals,
    reconstruct,
    written_captions,
)
from ..evaluate.report import Entry, write_page, write_table
from ..evaluate.tabr import Comparison, scores_of
from ..expand.operations import write_caption
from ..expand.request import Request
from ..files.images import read_image
from ..files.ownership import TABR_PAGE, TABR_TABLE, require_replaceable
from ..sampling.pipeline import Sampling
from ..sampling.placement import best_device
from .arguments import LoraChoice, lora
from .comfyui import local_model, locate_model
from .loading import load_pipeline
from .writing import open_writer, writer_source


@dataclass(frozen=True)
class Side:
    """How one set of reconstructions is made."""

    model: str
    lora: tuple[LoraChoice, ...]
    vlm: str
    fields: tuple[str, ...] = ()
    images: str = ""

    def __str__(self) -> str:
        captions = f"captions by {Path(self.vlm).name}" if self.vlm else "the folder's captions"
        parts = Path(self.model).name, *map(str, self.lora), captions, *(f"only {f}" for f in self.fields)
        return f"the images in {Path(self.images).name}" if self.images else ", ".join(parts)


def _sides(args: Namespace) -> list[Side]:
    first, changes = Side(args.model, tuple(args.lora), args.vlm or ""), dict[str, Any]()
    for key, value in map(split_setting, args.versus):
        if key not in vars(first):
            raise FiboError(f"--versus takes {', '.join(f'{name}=' for name in vars(first))}; got {key[:40]}=.")
        several = {"lora": (lora(value),) if value and key == "lora" else (), "fields": split_paths(value)}
        changes[key] = changes.get(key, ()) + several[key] if key in several else value
    sides = [first, replace(first, **changes)] if changes else [first]
    for side in sides:  # a mistake in the second shows before the first is drawn
        model_folder(locate_model(side.model))
        for path in side.fields:
            resolve_path({}, path)
        if missing := [path for path in (*(each.path for each in side.lora), Path(side.images)) if not path.exists()]:
            raise FiboError(f"{missing[0]} is missing.")
    return sides


def _track(originals: list[Original], doing: str) -> Iterable[Original]:
    return tqdm(originals, desc=doing, unit="image") if originals else originals


def _captions(
    side: Side, originals: list[Original], args: Namespace, skipped: list[str]
) -> dict[Original, CaptionData]:
    texts, captions = {each: each.caption for each in originals}, {}
    if side.vlm:
        writer, source = cache(lambda: open_writer(side.vlm)), writer_source(side.vlm)
        identity = file_stamps(source) if isinstance(source, Path) else (source.url, source.model, source.messages)

        def describe(image: Any) -> CaptionData:
            return write_caption(writer(), Request("inspire", images=(image,), seed=args.seed)).caption

        texts = written_captions(
            originals, out=args.out, identity=(identity, args.seed), describe=describe, track=_track, skipped=skipped
        )
    for each, text in texts.items():
        try:
            captions[each] = caption_to_draw(text, [*side.fields])
        except FiboError as error:
            skipped.append(f"{each.name}: {error}")
    return captions


def _draw(side: Side, captions: dict[Original, CaptionData], args: Namespace) -> dict[Original, Path]:
    folder = model_folder(locate_model(side.model))
    defaults = replace(
        defaults_of(folder), **{n: v for n in ("steps", "cfg", "size") if (v := vars(args)[n]) is not None}
    )
    weakened = [str(each) for each in side.lora if each.strength != 1]
    identity = (file_stamps(folder, *(each.path for each in side.lora)), args.dtype, *weakened)
    sampling = Sampling.of(defaults, seed=args.seed)
    load = partial(load_pipeline, side.model, side.lora, args.dtype)
    return reconstruct(captions, out=args.out, identity=identity, load=load, sampling=sampling, track=_track)


def run(args: Namespace) -> None:
    sides, skipped = _sides(args), list[str]()
    require_replaceable(args.out / "report.html", TABR_PAGE)
    require_replaceable(args.out / "results.csv", TABR_TABLE)
    if not (dino_folder := local_model(args.dino)):
        raise FiboError(f"There is no model {args.dino}. Fetch it with `fibo download dinov2-small`.")
    dino, originals = Dino(dino_folder, best_device()), read_originals(args.folder, args.out, skipped)
    captions = [{} if side.images else _captions(side, originals, args, skipped) for side in sides]
    given = [given_images(originals, Path(side.images), skipped) if side.images else {} for side in sides]
    usable = [each for each in originals if all(each in c or each in g for c, g in zip(captions, given))]
    if not usable:
        raise FiboError(f"{args.folder} has no image to compare. {''.join(skipped[-1:])}".strip())
    files = [g or _draw(side, {each: c[each] for each in usable}, args) for side, c, g in zip(sides, captions, given)]

    comparison, entries = Comparison("AB"[: len(sides)]), []
    for each in _track(usable, "comparing"):
        paths = [each.file, *(found[each] for found in files)]
        original, *others = (read_image(path, 448) for path in paths)
        comparison.scores.append(scores_of(dino, original, others))
        entries.append(Entry(each.name, paths, [to_wire(c[each]) if c else "" for c in captions]))
    notes = [f"{name}: {side}" for name, side in zip(comparison.names, sides)]
    notes += [f"Skipped {line}" for line in dict.fromkeys(skipped)]
    write_table(args.out / "results.csv", entries, comparison)
    write_page(args.out / "report.html", entries, comparison, notes)
    print(*notes, sep="\n", file=sys.stderr)
    print(*comparison.summary(), args.out / "report.html", sep="\n")
