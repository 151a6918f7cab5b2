"""One checked row of a dataset."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..caption import CaptionData, to_wire
from ..data.masks import LossMask
from ..data.pictures import Picture


@dataclass(frozen=True)
class Example:
    where: str
    picture: Picture
    caption: str  # in wire format
    rejected: Picture | None = None  # the worse image of a preference pair
    references: tuple[Picture, ...] = ()  # what an edit starts from
    mask: LossMask | None = None
    repeats: int = 1
    plain_caption: str = ""  # without the trigger, for prior preservation

    def with_caption(self, change: Callable[[CaptionData], CaptionData]) -> "Example":
        return replace(self, caption=to_wire(change(json.loads(self.caption))))
