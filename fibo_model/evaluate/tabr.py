"""Text as a bottleneck reconstruction (arXiv 2511.06876): how close are images drawn from captions to the originals?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch.nn.functional as F
from PIL import Image

from ..data.dino import Dino
from ..errors import FiboError
from ..files.sheets import labelled_sheet
from .rates import Verdict, rates

SIDE = 224  # DINOv2's training size. Images are squeezed to it, since a crop would hide their edges
DRAW = 0.001  # similarities closer than this are a draw
SHEET_ROWS, SHEET_CELL = 24, 256
MEASURES = {"similarity": "DINOv2 similarity", "layout": "DINOv2 similarity, patch by patch"}


class Score(NamedTuple):
    similarity: float  # the cosine of the class tokens: what is shown
    layout: float  # the mean cosine of patches at the same place: what is shown where


def scores_of(dino: Dino, original: Image.Image, others: Sequence[Image.Image]) -> list[Score]:
    tokens = dino([image.resize((SIDE, SIDE), Image.Resampling.BICUBIC) for image in (original, *others)])
    return [Score(float(row[0]), float(row[1:].mean())) for row in F.cosine_similarity(tokens[:1], tokens[1:], dim=-1)]


def verdict(scores: Sequence[Score], measure: str) -> Verdict:
    lead = getattr(scores[0], measure) - getattr(scores[1], measure)
    return "draw" if abs(lead) < DRAW else "a" if lead > 0 else "b"


@dataclass
class Comparison:
    names: Sequence[str]  # of the one or two sets
    scores: list[list[Score]] = field(default_factory=list)  # for each original, one for each set

    def summary(self) -> list[str]:
        lines = []
        for measure, title in MEASURES.items() if self.scores else ():
            means = (fmean(getattr(score, measure) for score in column) for column in zip(*self.scores))
            lines.append(f"{title}: " + ", ".join(f"{name} {mean:.3f}" for name, mean in zip(self.names, means)))
            if len(self.names) == 2:
                lines += [f"  {rate}" for rate in rates((verdict(row, measure) for row in self.scores), self.names)]
        return lines

    def sheet(self, rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
        """Each row is an original and its reconstructions."""
        shown, labels = range(0, len(rows), -(-len(rows) // SHEET_ROWS)), []
        for index in shown:
            figures = [f": {score.similarity:.3f}" for score in self.scores[index]] if self.scores else ["", ""]
            labels += [f"Original {index + 1}", *map(str.__add__, self.names, figures)]
        images, across = [image for index in shown for image in rows[index]], 1 if len(shown) < 5 else 2
        title = f"TaBR: {len(shown)} of {len(rows)}"
        return labelled_sheet(images, labels, across * len(rows[0]), (SHEET_CELL, SHEET_CELL), title)


def paired(originals: Sequence[Image.Image], sets: Sequence[Sequence[Image.Image]]) -> list[tuple[Image.Image, ...]]:
    if not originals or any(len(each) != len(originals) for each in sets):
        counts = " and ".join(str(len(each)) for each in sets)
        raise FiboError(f"There are {len(originals)} originals, and {counts} reconstructions. Give one for each.")
    return list(zip(originals, *sets))
