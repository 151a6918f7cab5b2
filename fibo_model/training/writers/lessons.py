"""One example for a writer: a request in Bria's tagged messages, its answer, and a batch of their tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...caption import CaptionData, tidy, to_wire
from ...caption.changes import diff
from ...caption.paths import with_value
from ...caption.schema import THRESHOLDS, format_path
from ...data.pictures import Picture
from ...expand.answer_schema import PLAN
from ...expand.local.writer import LocalWriter
from ...expand.messages import MAX_PIXELS, compact
from ...expand.request import Request
from ..examples import Example
from .teachers import Teacher

CHANGED_SHARE = 0.2  # of the picture lessons come with an instruction
SUMMARY = ("short_description",)
IGNORED = -100  # cross_entropy's label for a place that doesn't count


@dataclass(frozen=True)
class Lesson:
    task: Any
    answer: CaptionData
    text: str = ""
    caption: CaptionData | None = None
    picture: Picture | None = None

    def request(self) -> Request:
        images = (self.picture.image(int(MAX_PIXELS**0.5)),) if self.picture else ()
        # In a request, an @ would name a library entry.
        return Request(self.task, self.text.replace("@", ""), self.caption or {}, images)


def lesson_of(example: Example, task: str, teacher: Teacher, rng: Random) -> Lesson:
    caption = json.loads(example.caption)
    if task == "inspire":
        if rng.random() < CHANGED_SHARE and (edit := teacher.edit(caption, rng, of_picture=True)):
            return Lesson(task, edit.after, edit.instruction, picture=example.picture)
        return Lesson(task, caption, picture=example.picture)
    if task == "refine" and (edit := teacher.edit(caption, rng)):
        return Lesson(task, edit.after, edit.instruction, edit.before)
    idea, answer = teacher.idea(caption, rng)
    return Lesson("generate", answer, idea)


def answer_text(caption: CaptionData, before: CaptionData | None = None) -> str:
    """In the order of the wire format. The scores are left out, since a writer's are never used.

    A Refine first names the parts that change. Without that, a small model never learns which object is meant.
    """
    changed = (change.path[:2] for change in diff(before, caption) if change.path != SUMMARY) if before else ()
    plan = {PLAN: ", ".join(dict.fromkeys(map(format_path, changed))) or SUMMARY[0]} if before else {}
    for score in THRESHOLDS:
        caption = with_value(caption, ("aesthetics", score), None)
    return compact(plan | json.loads(to_wire(tidy(caption))))


@dataclass(frozen=True)
class Tokens:
    prompt: dict[str, Any]
    answer: list[int]
    planning: int = 0  # how many of the answer's first tokens are a Refine's plan

    @property
    def kind(self) -> tuple[Any, ...]:
        """Those of one kind can share a batch."""
        return tuple((name, *value.shape[1:]) for name, value in self.prompt.items() if not _runs_along_text(name))

    @property
    def length(self) -> int:
        return self.prompt["input_ids"].shape[1] + len(self.answer)


def _runs_along_text(name: str) -> bool:
    return name == "input_ids" or "type_ids" in name


def answer_losses(writer: LocalWriter, batch: Sequence[Tokens], plan_weight: float = 1) -> Tensor:
    """The mean cross-entropy of each answer alone. Attention is causal, so padding at the end needs no mask."""
    length, inputs = max(each.length for each in batch), dict[str, Tensor]()
    labels, weights = torch.full((len(batch), length), IGNORED), torch.ones(len(batch), length)
    for row, each in enumerate(batch):
        start = each.length - len(each.answer)
        labels[row, start : each.length] = torch.tensor(each.answer)
        weights[row, start : start + each.planning] = plan_weight
    for name in batch[0].prompt:
        values = [each.prompt[name] for each in batch]
        inputs[name] = torch.cat(
            [F.pad(x, (0, length - x.shape[1])) for x in values] if _runs_along_text(name) else values
        )
    inputs["input_ids"] = torch.where(labels == IGNORED, inputs["input_ids"], labels)
    keep = length - min(each.length - len(each.answer) for each in batch)
    logits = writer.logits(keep + 1, **{name: value.to(writer.device) for name, value in inputs.items()})[:, :-1]
    labels, weights = (each[:, -keep:].to(writer.device) for each in (labels, weights))
    losses = F.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none").view(labels.shape)
    return (losses * weights).sum(1) / (labels != IGNORED).sum(1)
