"""The wire format: a caption as the text encoder saw captions in training."""

import json
import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from ..errors import FiboError
from .json_text import is_prose
from .limits import MAX_CHARACTERS
from .reading import read_caption, require_fields
from .schema import LEVELS, THRESHOLDS, Caption, CaptionData, Section, slots

PROSE_NOTE = "Plain text was used as short_description. FIBO does better with a full, expanded JSON caption."
MAX_NOTES = 8
PHOTO_MEDIA = ("photograph", "photography", "photo")
PHOTO_NEGATIVE = "{'style_medium':'digital illustration','artistic_style':'non-realistic'}"


def tidy(value: Any, section: type[Section] | None = Caption, keep_unknown: bool = False) -> Any:
    """Known keys in the schema's order, then the others in theirs; empty values dropped at every depth.

    Text that looks the same becomes the same: macOS's separate accents are joined, and no-break spaces are spaces.
    With `keep_unknown`, the user's own keys keep their values exactly, empty or not.
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\u00a0", " ")
    if isinstance(value, list):
        return [item for raw in value if not _is_empty(item := tidy(raw, section, keep_unknown))]
    if not isinstance(value, dict):
        return value
    known = slots(section) if section else {}
    result = {}
    for key in [key for key in known if key in value] + [key for key in value if key not in known]:
        if keep_unknown and key not in known:
            result[key] = value[key] if value[key] == value[key] else None  # JSON has no NaN
        elif not _is_empty(item := tidy(value[key], known[key].section if key in known else None, keep_unknown)):
            result[key] = _count(item) if key == "number_of_objects" else item
    return result


def _count(value: Any) -> Any:
    """Spreadsheets and language models also write 2 as "2" or 2.0."""
    whole = re.fullmatch(r" *([0-9]{1,9})(\.0)? *", str(value))
    return int(whole[1]) if whole else value


def _is_empty(value: Any) -> bool:
    return value in (None, "", {}, []) or value != value


def to_wire(caption: CaptionData) -> str:
    return json.dumps(tidy(caption), separators=(",", ":"))


def with_scores(caption: CaptionData, level: str = LEVELS[-1]) -> CaptionData:
    """A caption to generate from: `level` stands in for each quality score that it lacks."""
    caption = tidy(caption)
    if not caption:
        raise FiboError("The caption is empty.")
    aesthetics = caption.get("aesthetics", {})
    if not isinstance(aesthetics, dict):
        return caption
    return caption | {"aesthetics": dict.fromkeys(THRESHOLDS, level) | aesthetics}


def read_to_generate(text: str, level: str = LEVELS[-1]) -> tuple[CaptionData, list[str]]:
    """The caption to generate from, and what its writer should know about it."""
    caption = with_scores(require_fields(read_caption(text)), level)
    return caption, [PROSE_NOTE] if is_prose(text) else notes(caption)


def require_instruction(caption: CaptionData) -> None:
    if not str(tidy(caption).get("edit_instruction", "")).strip():
        raise FiboError(
            "An edit needs an instruction: plain text, or edit_instruction in a JSON caption. Inspire and Refine "
            "write one with for_edit (--edit)."
        )


def edit_caption(text: str, level: str = LEVELS[-1], masked: bool = False) -> CaptionData:
    """The caption to edit with. Plain text is its instruction, which under a mask must name the masked area."""
    require_instruction(caption := read_caption(text, "edit_instruction"))
    instruction = str(caption["edit_instruction"])
    if masked and not re.search(r"masked\s+area", instruction, re.IGNORECASE):
        caption["edit_instruction"] = f"In the masked area: {instruction.strip()}"
    return with_scores(caption, level)


def default_negative(caption: CaptionData) -> str:
    return PHOTO_NEGATIVE if str(caption.get("style_medium")).strip().lower() in PHOTO_MEDIA else ""


def encoder_text(text: str) -> str:
    """Text with nothing added, as for a negative prompt: JSON in wire format, anything else as it stands.

    Bria's own negative is written with single quotes, so that form goes as it is.
    """
    if (is_prose(text) or text.lstrip().startswith("{'")) and len(text) <= MAX_CHARACTERS:
        return tidy(text.strip())
    return to_wire(caption) if (caption := tidy(read_caption(text))) else ""


def notes(caption: CaptionData) -> list[str]:
    """What this caption has that FIBO's did not. All of it still reaches the model."""
    found = list(islice(_notes(tidy(caption), Caption, ""), MAX_NOTES + 1))
    return found[:MAX_NOTES] + ["There are more such fields."] * (len(found) > MAX_NOTES)


def _notes(values: Any, section: type[Section], path: str) -> Iterator[str]:
    known = slots(section)
    if not isinstance(values, dict):
        yield f"{path} is usually an object with {', '.join(list(known)[:3])}; kept as it is."
        return
    for key, value in values.items():
        here = f"{path}.{key}" if path else key
        if key not in known:
            similar = get_close_matches(key[:40], known, 1, 0.7)
            yield f"{here} is not a FIBO field; kept." + (f" Did you mean {similar[0]}?" if similar else "")
        elif (inner := known[key].section) is None:
            if isinstance(value, dict | list):
                yield f"{here} is usually plain text; kept as it is."
            elif key in THRESHOLDS and value not in LEVELS:
                yield f"{here} is usually one of {', '.join(LEVELS)}; kept as it is."
        elif not known[key].many:
            yield from _notes(value, inner, here)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from _notes(item, inner, f"{here}[{index}]")
        else:
            yield f"{here} is usually a list; kept as it is."
