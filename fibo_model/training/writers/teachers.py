"""Where the requests come from that a writer learns to answer: rules, or a larger model."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from ...caption import CaptionData, read_caption, tidy, to_wire
from ...caption.boxes import as_section
from ...caption.limits import leaves
from ...caption.paths import list_in, value_at, with_value
from ...errors import FiboError
from ...expand.operations import write_caption
from ...expand.request import BadAnswer, Request, Writer
from ...files.answers import remembered

Progress = Callable[[int, int], object]
# What people call the fields that they ask to change.
NAMES = {
    "shape_and_color": "look", "location": "place", "relative_size": "size", "texture": "texture", "pose": "pose",
    "expression": "expression", "clothing": "clothes", "action": "action", "background_setting": "background",
    "conditions": "light", "direction": "light's direction", "color_scheme": "colours", "mood_atmosphere": "mood",
    "depth_of_field": "depth of field", "camera_angle": "camera angle", "lens_focal_length": "lens",
    "style_medium": "medium", "artistic_style": "style",
}  # fmt: skip
TRIES = 20


class Edit(NamedTuple):
    before: CaptionData
    instruction: str
    after: CaptionData


def _phrase(text: Any) -> str:
    """Its first clause, for the middle of a sentence."""
    clause = re.split(r"[.;:!?](?:\s|$)", str(text or "").strip())[0]
    return clause[:1].lower() + clause[1:] if clause[1:2].islower() or clause[1:2] == " " else clause


def _name(thing: Any) -> str:
    words = re.split(r",| (?:with|in|on|at|that|which|who|is) ", _phrase(as_section(thing).get("description")))[0]
    return re.sub(r"^(an?|the) ", "", words) or "object"


class Teacher:
    """By rules. An edit of a caption goes from a changed copy to the real one, so that the answer is real."""

    identity: object = "rules"  # for the run's name

    def __init__(self) -> None:
        self.captions: Sequence[str] = ()

    def prepare(self, captions: Sequence[str], folder: Path, progress: Progress) -> None:
        """With the dataset's captions, in wire format."""
        self.captions = captions

    def idea(self, caption: CaptionData, rng: Random) -> tuple[str, CaptionData]:
        """With the caption that answers it."""
        things = []
        for thing in map(as_section, list_in(caption, "objects")[:3]):
            look = _phrase(thing.get("shape_and_color"))
            name = look if _name(thing).split()[-1] in look else _phrase(thing.get("description")) or look
            things.append(
                f"{name} ({_phrase(thing['location'])})" if "location" in thing and rng.random() < 0.5 else name
            )
        summary = _phrase(caption.get("short_description"))
        parts = [summary if summary and (not things or rng.random() < 0.35) else " and ".join(things)]
        extras = (("background_setting",), 0.6), (("lighting", "conditions"), 0.3), (("style_medium",), 0.3)
        parts += [_phrase(value_at(caption, path)) for path, chance in extras if rng.random() < chance]
        parts += [
            f'with the words "{text}"'
            for item in list_in(caption, "text_render")
            if (text := as_section(item).get("text"))
        ]
        return ", ".join(filter(None, parts)) or "a picture", caption

    def _changed_field(
        self, caption: CaptionData, other: CaptionData, rng: Random, forwards: bool = False
    ) -> Edit | None:
        paths = [
            path for path, value in leaves(caption) if path[-1] in NAMES and value_at(other, path) not in (None, value)
        ]
        if not paths:
            return None
        path = rng.choice(paths)
        old, new, before = str(value_at(other, path)), str(value_at(caption, path)), caption
        for mention, text in leaves(caption):  # so that it learns to change the summary too
            if mention[0] == "short_description" and isinstance(text, str):
                before = with_value(
                    before, mention, re.sub(rf"\b{re.escape(_phrase(new))}\b", lambda _: _phrase(old), text)
                )
        owner = f"{_name(value_at(caption, path[:2]))}'s " if path[0] == "objects" else ""
        wording = rng.choice(("change the {} to {}", "make the {} {}", "{}: {}"))
        what, changed = owner + NAMES[str(path[-1])], with_value(before, path, old)
        if forwards:
            return Edit(caption, wording.format(what, _phrase(old)), changed)
        return Edit(changed, wording.format(what, _phrase(new)), caption)

    def edit(self, caption: CaptionData, rng: Random, of_picture: bool = False) -> Edit | None:
        """An edit `of_picture` must start from the caption itself, since that is what the picture shows."""
        objects = list_in(caption, "objects")
        if of_picture:
            return self._changed_field(caption, json.loads(rng.choice(self.captions)), rng, forwards=True)
        for _ in range(TRIES):
            other, kind = json.loads(rng.choice(self.captions)), rng.random()
            strangers = [each for each in list_in(other, "objects") if _name(each) not in map(_name, objects)]
            if kind < 0.12 and strangers:
                index, thing = rng.randint(0, len(objects)), rng.choice(strangers)
                before = caption | {"objects": [*objects[:index], thing, *objects[index:]]}
                return Edit(before, f"remove the {_name(thing)}", caption)
            if kind < 0.24 and len(objects) > 1:
                added, _ = self.idea({"objects": objects[-1:]}, rng)
                return Edit(caption | {"objects": objects[:-1]}, f"add {added}", caption)
            if edit := self._changed_field(caption, other, rng):
                return edit
        return None


class ModelTeacher(Teacher):
    """A back end thinks of an idea and an edit for each caption. Its answers are kept, so none is paid for twice.

    Rules give a share of the lessons all the same, and all of those for a caption that the back end has refused.
    """

    RULES_SHARE = 0.25

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.writer, self.name, self.lessons = writer, writer.name, dict[str, Any]()

    def _ask(self, caption: CaptionData) -> dict[str, Any] | None:
        lesson: dict[str, Any] = {}
        with suppress(BadAnswer):
            answer = read_caption(self.writer.write(Request("teach", caption=caption), lambda _: None))
            lesson = {key: str(answer[key]).replace("@", "") for key in ("idea", "instruction") if answer.get(key)}
            if "instruction" in lesson:
                refined = write_caption(self.writer, Request("refine", lesson["instruction"], caption=caption))
                lesson |= {"after": refined.caption} if refined.changes else {}
        return lesson or None

    def prepare(self, captions: Sequence[str], folder: Path, progress: Progress) -> None:
        super().prepare(captions, folder, progress)
        distinct = [*dict.fromkeys(captions)]
        for done, wire in enumerate(distinct, 1):
            self.lessons[wire] = remembered(folder, [self.name, wire], partial(self._ask, json.loads(wire))) or {}
            progress(done, len(distinct))
        if not any(self.lessons.values()):
            raise FiboError(f"{self.name} gave no usable lesson. Use another teacher, or none.")
        self.identity = self.lessons
        del self.writer  # its memory is the student's from here on

    def _lesson(self, caption: CaptionData, rng: Random) -> dict[str, Any]:
        return self.lessons.get(to_wire(caption), {}) if rng.random() >= self.RULES_SHARE else {}

    def idea(self, caption: CaptionData, rng: Random) -> tuple[str, CaptionData]:
        return (idea, caption) if (idea := self._lesson(caption, rng).get("idea")) else super().idea(caption, rng)

    def edit(self, caption: CaptionData, rng: Random, of_picture: bool = False) -> Edit | None:
        if "after" in (lesson := self._lesson(caption, rng)):
            return Edit(caption, lesson["instruction"], tidy(lesson["after"]))
        return super().edit(caption, rng, of_picture)
