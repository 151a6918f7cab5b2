"""Does a picture show its caption? A vision model lists what it sees, and that is compared with the caption here.

The model is never shown the caption, so it can't be led.
"""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from PIL.Image import Image
from pydantic import BaseModel, ValidationError

from ..caption import CaptionData, read_caption, tidy
from ..caption.boxes import as_section, items_of, read_place
from ..caption.colors import basic_colors
from ..caption.paths import list_in, with_value
from ..caption.schema import AttributePath, format_path
from ..errors import FiboError
from ..expand.request import BadAnswer, Progress, Request, Writer

# Where the subject of a description ends.
_SUBJECT_END = re.compile(r"[.;:(]|\b(?:in|on|at|with|that|which|who|is|are|by|near|under|behind|beside|against)\b")


class Thing(BaseModel, defer_build=True):
    name: str
    also_called: str = ""
    color: str = ""
    place: str = ""
    count: int = 1


class Sight(BaseModel, defer_build=True):
    things: list[Thing] = []
    texts: list[str] = []


class Verdict(NamedTuple):
    path: AttributePath
    passed: bool
    wanted: Any
    seen: Any

    def __str__(self) -> str:
        outcome = "ok" if self.passed else f"FAILED, wanted {self.wanted}, saw {self.seen or 'none'}"
        return f"{format_path(self.path)}: {outcome}"


@dataclass(frozen=True)
class Checked:
    verdicts: list[Verdict]
    seen_caption: CaptionData  # with what was seen in each field that failed: the `before` of a Redraw

    @property
    def failed(self) -> list[str]:
        return [format_path(verdict.path) for verdict in self.verdicts if not verdict.passed]

    @property
    def faults(self) -> int:
        return len(self.failed)


def require_checkable(caption: CaptionData) -> CaptionData:
    if not any(items_of(tidy(caption))):
        raise FiboError("The caption has no objects or texts to check. FIBO Generate (fibo expand) writes them.")
    return caption


def _sight_in(caption: CaptionData) -> Sight:
    things = []
    for item in map(as_section, list_in(caption, "objects")):
        look, name = (
            str(item.get("shape_and_color", "")),
            _SUBJECT_END.split(str(item.get("description", "")).lower())[0],
        )
        color = min(
            basic_colors(look) or basic_colors(name), key=lambda word: f"{look} {name} {word}".find(word), default=""
        )
        count = number if isinstance(number := item.get("number_of_objects"), int) else 1
        name = re.sub(r"^(an?|the) ", "", name.strip())
        things.append(Thing(name=name, also_called=look, color=color, place=str(item.get("location", "")), count=count))
    return Sight(
        things=things, texts=[str(as_section(item).get("text", "")) for item in list_in(caption, "text_render")]
    )


def look(writer: Writer, image: Image, progress: Progress = lambda _: None) -> Sight:
    """A model that was trained only to write captions tells what it sees in one."""
    if writer.dialect.uses_tags:
        return _sight_in(tidy(read_caption(writer.write(Request("inspire", images=(image,), temperature=0), progress))))
    try:
        return Sight.model_validate(
            tidy(read_caption(writer.write(Request("look", images=(image,), temperature=0), progress)))
        )
    except ValidationError:
        raise BadAnswer("The model didn't answer with a list of what it sees.") from None


def _stems(text: Any) -> list[str]:
    """Singular and plural come to the same."""
    return [re.sub(r"(ies|es|s|e|y)$", "", word) for word in re.findall(r"[^\W\d_]{3,}", str(text).casefold())]


def _is_named(thing: Thing, item: dict[str, Any]) -> bool:
    """By the last word of either of its names, among those for the item's subject and its shape."""
    subject = _SUBJECT_END.split(str(item.get("description", "")).lower())[0]
    words = {*_stems(subject), *_stems(item.get("shape_and_color", ""))}
    return any(stems[-1] in words for stems in map(_stems, (thing.name, thing.also_called)) if stems)


def _color_fits(thing: Thing, item: dict[str, Any]) -> bool | None:
    """None where the caption names no colour."""
    wanted = basic_colors(str(item.get("shape_and_color", ""))) or basic_colors(str(item.get("description", "")))
    return thing.color in wanted if wanted else None


def _place_fits(thing: Thing, item: dict[str, Any]) -> bool | None:
    """Only along the axes that the caption's phrase names."""
    pairs = [pair for pair in zip(read_place(item.get("location")), read_place(thing.place)) if pair[0] is not None]
    return all(wanted == (1 if seen is None else seen) for wanted, seen in pairs) if pairs else None


def _wanted_count(item: dict[str, Any]) -> int | None:
    if isinstance(count := item.get("number_of_objects"), int):
        return count
    return 1 if re.match(r"(an?|one) (?!\w+ of )", str(item.get("description", "")), re.IGNORECASE) else None


def _assigned(items: list[dict[str, Any]], things: list[Thing]) -> list[list[Thing]]:
    """Each item first gets the thing of its name that fits best. Those left over add to the count of their like."""
    pairs = [(i, j) for i, item in enumerate(items) for j, thing in enumerate(things) if _is_named(thing, item)]
    pairs.sort(key=lambda p: sum(fits(things[p[1]], items[p[0]]) is False for fits in (_color_fits, _place_fits)))
    groups, taken = [list[Thing]() for _ in items], set()
    for is_first_round in (True, False):
        for i, j in pairs:
            if j not in taken and is_first_round != bool(groups[i]):
                groups[i].append(things[j])
                taken.add(j)
    return groups


def _object_verdicts(index: int, item: dict[str, Any], group: list[Thing]) -> list[Verdict]:
    path = "objects", index
    verdicts = [Verdict(path, bool(group), item.get("description"), group[0].name if group else None)]
    if not group:
        return verdicts
    thing, wanted, count = group[0], _wanted_count(item), sum(each.count for each in group)
    outcomes = {
        "number_of_objects": (None if wanted is None else wanted == count, wanted, count),
        "shape_and_color": (_color_fits(thing, item), item.get("shape_and_color"), f"{thing.color} {thing.name}"),
        "location": (_place_fits(thing, item), item.get("location"), thing.place),
    }
    return verdicts + [Verdict((*path, key), ok, *rest) for key, (ok, *rest) in outcomes.items() if ok is not None]


def _plain(text: Any) -> str:
    """A font may have only capitals, and a line may break anywhere."""
    return " ".join(str(text).casefold().replace("’", "'").split())


def compare(caption: CaptionData, sight: Sight) -> Checked:
    caption = tidy(caption)
    items = [*map(as_section, list_in(caption, "objects"))]
    groups = _assigned(items, sight.things)
    verdicts = [verdict for index, pair in enumerate(zip(items, groups)) for verdict in _object_verdicts(index, *pair)]
    strangers = [thing for thing in sight.things if not any(thing is each for group in groups for each in group)]

    wanted = [str(item.get("text", "") if isinstance(item, dict) else item) for item in list_in(caption, "text_render")]
    writing, others = _plain(" ".join(sight.texts)), [t for t in sight.texts if _plain(t) not in map(_plain, wanted)]
    for index, text in enumerate(wanted):
        passed = re.search(rf"(?<!\w){re.escape(_plain(text))}(?!\w)", writing) is not None
        nearest = get_close_matches(text, others, 1, 0.3)
        verdicts.append(Verdict(("text_render", index, "text"), passed, text, text if passed else "".join(nearest)))

    seen = caption
    for path, passed, _, value in verdicts:
        if not passed and len(path) == 2:  # missing, or something else is in its place
            instead = next((each for each in strangers if _place_fits(each, items[int(path[1])])), None)
            name = instead and f"{instead.color} {instead.name}"
            value = instead and {"description": f"A {name}", "location": instead.place, "shape_and_color": name}
        if not passed:
            seen = with_value(seen, path[:2] if path[0] == "text_render" and not value else path, value or None)
    return Checked(verdicts, tidy(seen))


def check(writer: Writer, image: Image, caption: CaptionData, progress: Progress = lambda _: None) -> Checked:
    return compare(caption, look(writer, image, progress))
