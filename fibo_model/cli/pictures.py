"""What the commands that work on a picture share: reading it with its caption, the painter, and saving the result."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor
from tqdm import tqdm

from ..caption import CaptionData, encoder_text, read_caption, to_wire, with_scores
from ..caption.boxes import Box, Boxes, as_shares, boxes_from_shares, read_boxes
from ..errors import FiboError, naming
from ..files.images import open_image, upright_with_alpha
from ..files.ownership import RENDER
from ..files.pixels import to_image, to_tensor
from ..files.png import CAPTION_KEY, save_png
from ..regions.canvas import Canvas
from ..regions.finding import find_boxes
from ..regions.painter import Painter, PipelinePainter
from ..sampling.pipeline import Pipeline
from .caption import caption_from
from .loading import load_pipeline, model_settings

BOXES_KEY = "fibo_boxes"  # a PNG's chunk: the boxes that its items were put in, as shares of its sides


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    caption: CaptionData
    placed: Boxes

    @classmethod
    def read(cls, path: Path, caption: str | None, flag: str, fallback: str | None = None) -> "Picture":
        with open_image(path) as file:
            image, own, boxes = upright_with_alpha(file), file.info.get(CAPTION_KEY), file.info.get(BOXES_KEY)
        caption = fallback if caption is None and own is None else caption
        if caption is not None:
            with naming(flag):
                return cls(image, caption_from(caption, or_text=True), {})
        if own is None:
            raise FiboError(f"{path.name} carries no caption. Give {flag}; `fibo inspire` can write one.")
        with naming(path.name):
            data = with_scores(read_caption(own))
            return cls(image, data, boxes_from_shares(json.loads(boxes or "{}"), data, Box(0, 0, *image.size)))

    @property
    def frame(self) -> Box:
        return Box(0, 0, *self.image.size)

    @property
    def pixels(self) -> Tensor:
        return to_tensor(self.image.convert("RGB"))

    def known(self, settings: list[str]) -> Boxes:
        return self.placed | read_boxes(settings, self.caption, self.frame)

    def boxes(self, painter: Painter, known: Boxes) -> Boxes:
        return find_boxes(Canvas(painter, self.pixels), self.caption, known)

    def with_pixels(self, pixels: Tensor) -> Image.Image:
        """Its transparency is kept."""
        result = to_image(pixels)
        if self.image.mode == "RGBA":
            result.putalpha(self.image.getchannel("A").resize(result.size))
        return result


@contextmanager
def painter_for(
    args: Namespace, pipeline: Pipeline | None = None, shows_passes: bool = True
) -> Iterator[PipelinePainter]:
    given = {name: getattr(args, name, None) for name in ("steps", "cfg", "seed", "negative", "fast")}
    if given["negative"]:
        with naming("negative"):
            given["negative"] = encoder_text(given["negative"])
    pipeline = pipeline or load_pipeline(args.model, args.lora, args.dtype)
    with tqdm(desc="passes", unit="", delay=0.1, disable=not shows_passes) as bar:
        changes = {name: value for name, value in given.items() if value is not None}
        yield PipelinePainter.of(pipeline, on_step=bar.update, **changes)


def remark(*lines: str) -> None:
    for line in lines:
        tqdm.write(f"note: {line}", file=sys.stderr)


def save(args: Namespace, painter: PipelinePainter, picture: Picture, **more: Any) -> None:
    used = {name: getattr(painter, name) for name in ("steps", "cfg", "seed", "negative", "fast")}
    used |= model_settings(args, painter.pipeline) | {"command": args.command, "image": args.image.name} | more
    chunks = {RENDER: used} | ({BOXES_KEY: as_shares(picture.placed, picture.frame)} if picture.placed else {})
    args.out.parent.mkdir(parents=True, exist_ok=True)
    save_png(picture.image, args.out, to_wire(picture.caption), **chunks)
    print(args.out)
