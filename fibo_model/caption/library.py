"""The library of named characters, products, palettes and styles, and what `@mara` does to a caption."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from ..errors import FiboError
from .alignment import overlap, word_counts
from .boxes import as_section
from .limits import leaves
from .paths import list_in, overlay, with_value
from .schema import CaptionData
from .wire import tidy

MAX_LIBRARY = 20_000_000  # bytes
LIBRARY_FILE = "fibo-presets.json"  # in ComfyUI's user folder
FORMAT = 1
# What an object is. Its other fields, such as its pose and place, belong to the shot.
IDENTITY = (
    "description", "shape_and_color", "texture", "appearance_details", "clothing", "gender", "skin_tone_and_texture",
)  # fmt: skip
MENTION = re.compile(r"(?<![\w@.])@(\w(?:[\w-]*\w)?)")
MIN_LIKENESS = 0.2


def handle_of(name: str) -> str:
    """How it is written after the @: `Golden hour` is `golden-hour`."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


@dataclass(frozen=True)
class Entry:
    name: str
    values: CaptionData  # a partial caption; that of a character or a product has one object

    @property
    def identity(self) -> dict[str, Any]:
        """Empty for a palette or a style."""
        thing = as_section(next(iter(list_in(self.values, "objects")), {}))
        return {key: thing[key] for key in IDENTITY if key in thing}

    @property
    def in_words(self) -> str:
        """For the middle of a sentence: the start of its description."""
        first = re.split(r"(?<=[.!?])\s", str(self.identity.get("description", "")).strip())[0].rstrip(".!?")
        return re.sub(r"^(An?|The)\b", lambda match: match[0].lower(), first) or (self.name if self.identity else "")

    @property
    def for_a_writer(self) -> str:
        """Its name, so that two characters aren't mixed up, and what it looks like."""
        looks = self.in_words or ", ".join(str(text) for _, text in leaves(self.values))
        return f"{self.name} ({looks})" if self.identity else looks

    def worn_by(self, thing: Any) -> dict[str, Any]:
        """The object with this identity in place of its own."""
        return {key: value for key, value in as_section(thing).items() if key not in IDENTITY} | self.identity

    def likeness(self, thing: Any) -> float:
        """1 for its very identity. Words that every description has, such as `a`, don't count."""
        own = {key: as_section(thing).get(key) for key in IDENTITY}
        mine, theirs = (
            {word.casefold(): 1 for word in word_counts(each) if len(word) > 3} for each in (self.identity, tidy(own))
        )
        named = re.search(rf"\b{re.escape(self.name)}\b", str(own["description"]), re.IGNORECASE) is not None
        return 1.0 if tidy(own) == self.identity else max(0.99 * overlap(Counter(mine), Counter(theirs)), 0.9 * named)


class Library:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = [*entries]

    @classmethod
    def read(cls, text: str, source: str) -> "Library":
        """The user's file, or the part of it that a workflow carries."""
        try:
            stored: Any = json.loads(text) if text.strip() else {"format": FORMAT, "presets": []}
            if stored["format"] == FORMAT:
                return cls(Entry(str(each["name"]), tidy(dict(each["values"]))) for each in stored["presets"])
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise FiboError(f"{source} is not a library of ours, or is from a newer version.")

    def __getitem__(self, handle: str) -> Entry:
        found = [entry for entry in self.entries if handle_of(entry.name) == handle_of(handle)]
        if len(found) > 1:
            raise FiboError(f"The library has {len(found)} entries called @{handle}. Save one under another name.")
        if not found:
            similar = get_close_matches(handle_of(handle), [handle_of(entry.name) for entry in self.entries], 1)
            advice = f"Did you mean @{similar[0]}?" if similar else "Save it in the editor first."
            raise FiboError(f"The library has no @{handle[:60]}. {advice}")
        return found[0]

    def named_in(self, *texts: str) -> list[Entry]:
        handles = dict.fromkeys(handle_of(handle) for text in texts for handle in MENTION.findall(text))
        return [self[handle] for handle in handles]

    def spelt_out(self, text: str) -> str:
        return re.sub(r" {2,}", " ", MENTION.sub(lambda match: self[match[1]].in_words, text)).strip(" ,")

    def applied(self, caption: CaptionData, also: str = "") -> CaptionData:
        """An object whose description names an entry becomes it. Lettering is never read for names."""
        texts = [(path, text) for path, text in leaves(caption) if isinstance(text, str) and path[-1] != "text"]
        texts = [(path, text) for path, text in texts if MENTION.search(text)]
        entries, cast = self.named_in(also, *(text for _, text in texts)), {}
        for path, text in texts:
            caption = with_value(caption, path, self.spelt_out(text))
            if path[0] == "objects" and path[2:] in ((), ("description",)) and (first := MENTION.match(text.strip())):
                cast[int(path[1])] = self[first[1]], self.spelt_out(text.strip()[first.end() :]).rstrip(".")
        objects = [*list_in(caption, "objects")]
        for index, (entry, doing) in cast.items():
            if entry.identity:  # "@mara waving" says what she does
                objects[index] = entry.worn_by(objects[index]) | ({"action": doing} if doing else {})
        objects += [
            entry.identity for entry in entries if entry.identity and entry not in (e for e, _ in cast.values())
        ]
        return with_looks(caption | {"objects": objects} if objects else caption, entries)


def with_looks(caption: CaptionData, entries: Iterable[Entry]) -> CaptionData:
    """With the fields of each palette and style."""
    for entry in entries:
        caption = caption if entry.identity else overlay(caption, entry.values)
    return tidy(caption)


def with_entries(caption: CaptionData, entries: list[Entry], before: CaptionData) -> CaptionData:
    """After a writer: each identity goes, letter for letter, to the object that is most like it.

    One that no object is like is added, unless the caption `before` had it, and so the writer has removed it.
    """
    objects, waiting = [*list_in(caption, "objects")], [entry for entry in entries if entry.identity]
    likenesses = [(entry.likeness(thing), index, entry) for entry in waiting for index, thing in enumerate(objects)]
    taken = set()
    for likeness, index, entry in sorted(likenesses, key=lambda each: -each[0]):
        if likeness >= MIN_LIKENESS and index not in taken and entry in waiting:
            objects[index] = entry.worn_by(objects[index])
            waiting.remove(entry)
            taken.add(index)
    objects += [e.identity for e in waiting if not any(e.likeness(old) == 1 for old in list_in(before, "objects"))]
    return with_looks(caption | {"objects": objects} if objects else caption, entries)
