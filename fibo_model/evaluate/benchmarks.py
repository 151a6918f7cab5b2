"""GenEval and PRISM-Bench: their prompt files, the layouts that their scorers read, and a score of our own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from ..caption import CaptionData
from ..caption.boxes import read_place
from ..data.tables import read_lines
from ..errors import FiboError
from ..files.names import check_file_name
from .check import Sight, compare

# For each relation: the axis, and the sign of the object's place minus the other's.
RELATIONS = {"left of": (0, -1), "right of": (0, 1), "above": (1, -1), "below": (1, 1)}
MAX_PROMPTS = 25_000


class Included(BaseModel, defer_build=True):
    name: str
    count: PositiveInt = 1
    color: str = ""
    position: tuple[str, int] | None = None


@dataclass(frozen=True)
class Prompt:
    text: str
    category: str
    number: int  # in its file, from 0
    line: str
    included: tuple[Included, ...] = ()  # GenEval's alone

    @property
    def metadata(self) -> str | None:
        """The file that must hold its line."""
        return f"{self.number:05}/metadata.jsonl" if self.included else None

    def image(self, sample: int) -> str:
        """Without .png."""
        return f"{self.number:05}/samples/{sample:04}" if self.included else f"{self.category}/{self.number}"


def _prompt(file: Path, number: int, line: str) -> Prompt:
    values = json.loads(line)
    if not isinstance(values["prompt"], str) or not values["prompt"].strip():
        raise ValueError
    if "include" not in values:
        return Prompt(values["prompt"], check_file_name(file.name, ".jsonl"), number, line)
    included = tuple(Included(name=each["class"], **each) for each in values["include"])
    positions = [each.position for each in included if each.position]
    if not included or any(word not in RELATIONS or not 0 <= other < len(included) for word, other in positions):
        raise ValueError
    return Prompt(values["prompt"], str(values["tag"]), number, line, included)


def read_prompts(path: Path) -> list[Prompt]:
    """GenEval's evaluation_metadata.jsonl; or one of PRISM's tracks, or its folder of them, such as captions/en."""
    prompts = list[Prompt]()
    for file in sorted(path.glob("[!.]*.jsonl")) if path.is_dir() else [path]:
        lines = [(number, line.strip()) for number, line in enumerate(read_lines(file), 1) if line.strip()]
        if len(prompts) + len(lines) > MAX_PROMPTS:
            raise FiboError(f"{path} has more than {MAX_PROMPTS:,} prompts, which is the limit.")
        for index, (number, line) in enumerate(lines):
            try:
                prompts.append(_prompt(file, index, line))
            except (ValueError, KeyError, TypeError, RecursionError, ValidationError):
                raise FiboError(f"{file.name} line {number} is not a prompt of GenEval or PRISM-Bench.") from None
    if len({prompt.image(0) for prompt in prompts}) < len(prompts) or len({bool(p.included) for p in prompts}) != 1:
        raise FiboError(f"{path} should hold one benchmark's prompts: GenEval's one file, or PRISM's tracks.")
    return prompts


def _stands(relation: str, own: Any, other: Any) -> bool:
    axis, sign = RELATIONS[relation]
    places = [1 if (place := read_place(each)[axis]) is None else place for each in (own, other)]
    return sign * (places[0] - places[1]) > 0


def is_shown(prompt: Prompt, caption: CaptionData, sight: Sight) -> bool | None:
    """For GenEval, what the prompt asks; for PRISM, what its caption lists. None if that is nothing."""
    if not prompt.included:
        checked = compare(caption, sight)
        return not checked.failed if checked.verdicts else None
    objects = [
        {"description": each.name, "shape_and_color": each.color, "location": "center"}
        | ({"number_of_objects": each.count} if prompt.category == "counting" else {})
        for each in prompt.included
    ]
    verdicts = compare({"objects": objects}, sight).verdicts
    places = {each.path[1]: each.seen for each in verdicts if each.path[-1] == "location"}
    colors = {index for index, each in enumerate(prompt.included) if each.color}
    counted = [
        v for v in verdicts if v.path[-1] != "location" and (v.path[-1] != "shape_and_color" or v.path[1] in colors)
    ]
    relations = [(index, *each.position) for index, each in enumerate(prompt.included) if each.position]
    return all(each.passed for each in counted) and all(_stands(word, places[a], places[b]) for a, word, b in relations)


def score_lines(outcomes: Sequence[tuple[Prompt, bool | None]], judge: str) -> list[str]:
    """By category, and their mean."""
    categories: dict[str, list[bool]] = {}
    for prompt, passed in outcomes:
        categories.setdefault(prompt.category, []).extend([] if passed is None else [passed])
    means = {name: fmean(passes) for name, passes in categories.items() if passes}
    lines = [f"Our score, by Check with {judge}. It is not the benchmark's official score."]
    for name, passes in categories.items():
        lines.append(
            f"{name}: {means[name]:.2f} ({sum(passes)} of {len(passes)})" if passes else f"{name}: nothing to check"
        )
    return lines + ([f"overall: {fmean(means.values()):.2f}"] if means else [])
