"""The pictures that a run draws on its way, and their grid over the steps."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from PIL import ImageOps
from PIL.Image import Image

from ..caption import check_length, read_caption, to_wire, with_scores
from ..errors import naming
from ..files.images import read_image
from ..files.png import save_png
from ..files.sheets import labelled_sheet
from ..sampling.pipeline import Pipeline, Sampling
from .config import TrainConfig
from .examples import Example
from .run_folder import RunFolder

CELL, MAX_COLUMNS = 256, 12


class Samples:
    def __init__(self, pipeline: Pipeline, config: TrainConfig, first: Example) -> None:
        """An edit's samples start from the first example's inputs."""
        self.config, self.references = config, first.references
        field = "edit_instruction" if first.references else "short_description"
        with naming("sample_caption"):
            self.captions = [
                with_scores(read_caption(text, field)) for text in config.sample_captions or [first.caption]
            ]
            for caption in self.captions:
                check_length(to_wire(caption), pipeline.tokenizer.count)

    def draw(self, pipeline: Pipeline, files: RunFolder | None, step: int) -> list[Image]:
        size, images = self.config.size, []
        references = [picture.fitted(picture.bucket(size)) for picture in self.references]
        width, height = references[0].size if references else (size, size)
        sampling = Sampling.of(pipeline.defaults, width=width, height=height, seed=self.config.seed)
        for number, caption in enumerate(self.captions, 1):
            images.append(pipeline.generate(caption, sampling, references=references))
            if files:
                save_png(images[-1], files.sample(step, number), to_wire(caption), fibo_settings=asdict(sampling))
        return images

    def files_by_step(self, runs: Sequence[RunFolder]) -> dict[int, list[Path]]:
        numbers = range(1, len(self.captions) + 1)
        return {step: [run.sample(step, n) for n in numbers] for run in runs for step in run.sampled_steps()}


def sample_grid(files: dict[int, list[Path]], best_step: int | None) -> Image:
    """A row for each caption, and a column for each step; evenly chosen ones, if there are many."""
    steps = sorted([*files][:: -math.ceil(len(files) / MAX_COLUMNS)])
    cells = [(step, path) for row in zip(*(files[step] for step in steps)) for step, path in zip(steps, row)]
    images = [ImageOps.contain(read_image(path), (CELL, CELL)) if path.exists() else None for _, path in cells]
    blank = next(filter(None, images)).point(lambda _: 34)  # a caption that was added later
    labels = [f"step {step:,}" + " (best)" * (step == best_step) for step, _ in cells]
    return labelled_sheet([image or blank for image in images], labels, len(steps), blank.size)
