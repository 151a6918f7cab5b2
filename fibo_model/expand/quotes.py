"""Text in quotes is lettering: finding it in a request, and seeing that the caption has it."""

import json
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from ..caption import CaptionData
from ..caption.paths import list_in
from ..errors import FiboError

MAX_QUOTES, MAX_LETTERING = 12, 600  # how many, and their characters in all
_WORD = "0-9A-Za-zÀ-ɏͰ-ԯ"  # scripts that put spaces around quotes, where a mark inside a word is something else
_QUOTED = re.compile(
    "|".join(
        [
            rf'(?<![{_WORD}])["“”](.+?)["“”](?![{_WORD}])',  # not the inches of a 12" pizza
            rf"(?<![{_WORD}])['‘‚](?!\d\ds\b|n['’]|\s)([^\n]+?)(?<!\s)['’‘](?![{_WORD}])",  # nor '80s rock 'n' roll
            *(f"{left}(.+?)[{right}]" for left, right in ("“”", ("„", '“”"'), "«»", "»«", "「」", "『』")),
        ]
    ),
    re.DOTALL,
)
_UNWANTED = re.compile(
    r"\b(remove|delete|erase|replace|change|swap|without|instead of)"
    r"(\s+(the|words?|text|sign|title|label|lettering|that says|saying))*\s*$",
    re.IGNORECASE,
)
_JOINS_THINGS = re.compile(r",?\s*((with|to|into|by|for|and|or)\s+)?((an?|the)\s+)?", re.IGNORECASE)
_PLAIN = {"location": "center", "size": "medium", "color": "contrasting", "font": "clean sans-serif"}


def _text(item: Any) -> str:
    return str(item.get("text", "") if isinstance(item, dict) else item)


def lettering(request: str, caption: CaptionData) -> list[str]:
    """The quotes that ask for new lettering, as against those that name what `caption` has or what is to go."""
    existing, wanted = [_text(item) for item in list_in(caption, "text_render")], []
    thing_ends = None  # where the last quote ended, if it named a thing in the picture and not lettering
    for match in _QUOTED.finditer(request):
        quote = match[match.lastindex or 0].strip()
        if thing_ends and _JOINS_THINGS.fullmatch(request, thing_ends, match.start()):
            thing_ends = match.end()  # replace "zebra" with "elephant"
        elif _UNWANTED.search(request[max(match.start() - 80, 0) : match.start()]):
            in_lettering = any(quote.casefold() in text.casefold() for text in existing)
            in_picture = quote.casefold() in json.dumps(caption, ensure_ascii=False).casefold()
            thing_ends = match.end() if in_picture and not in_lettering else None
        elif quote and quote not in wanted and not any(_has(text, quote) for text in existing):
            wanted.append(quote)
    if len(wanted) > MAX_QUOTES or sum(map(len, wanted)) > MAX_LETTERING:
        raise FiboError(
            f"Text in quotes is drawn in the image. The limit is {MAX_QUOTES} quotes, of {MAX_LETTERING} characters "
            "in all."
        )
    return wanted


def outside_quotes(text: str, change: Callable[[str], str] | None = None) -> str:
    """The text without its quotes; or, with `change`, the whole of it with that applied to the rest."""
    parts, end = [], 0
    for match in _QUOTED.finditer(text):
        parts += [change(text[end : match.start()]), match[0]] if change else [text[end : match.start()], " "]
        end = match.end()
    return "".join([*parts, change(text[end:]) if change else text[end:]])


def without_guide_lettering(caption: CaptionData, guide: str, quotes: list[str], before: CaptionData) -> CaptionData:
    """A style guide's "quiet luxury" describes the look, though a model may take it for words to draw."""
    allowed = {text.casefold() for text in (*quotes, *map(_text, list_in(before, "text_render")))}
    quoted = {match[match.lastindex or 0].strip().casefold() for match in _QUOTED.finditer(guide)} - allowed
    items = [item for item in list_in(caption, "text_render") if _text(item).casefold() not in quoted]
    return caption | {"text_render": items} if quoted else caption


def _has(text: str, quote: str) -> bool:
    return bool(re.search(rf"(?<![{_WORD}]){re.escape(quote)}(?![{_WORD}])", text))


def with_lettering(caption: CaptionData, quotes: list[str], before: CaptionData) -> CaptionData:
    """Each quote that the model misspelt or left out goes into the likeliest new item, or else into one of its own."""
    items, old = list(list_in(caption, "text_render")), {_text(item) for item in list_in(before, "text_render")}

    def holds(item: Any, quote: str) -> bool:
        return _has(_text(item), quote) if old else _text(item) == quote  # a Refine may change one word of a sign

    for quote in quotes:
        if any(holds(item, quote) for item in items):
            continue
        likeness = {
            index: SequenceMatcher(None, quote.casefold(), _text(item).casefold()).ratio()
            for index, item in enumerate(items)
            if isinstance(item, dict) and _text(item) not in old and not any(holds(item, other) for other in quotes)
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is not None and likeness[best] >= 0.5:
            items[best] = items[best] | {"text": quote}
        else:
            items.append({"text": quote, **_PLAIN})
    return caption | {"text_render": items} if items else caption
