"""Noticing that a weak model has copied its prompt into the caption, instead of doing the task."""

import json
import re
from functools import cache

from ..caption import CaptionData
from ..caption.limits import leaves
from ..caption.paths import value_at
from ..caption.schema import AttributePath, format_path
from .messages import prompt_text
from .request import BadAnswer, Request

MIN_TRIPLES = 3  # a text with fewer runs of three words may match by chance
MIN_SHARE = 0.7  # of a text's runs, for it to be a copy
SUBJECT = ("short_description", "description", "background_setting")
# Other fields, such as the lens, may rightly be worded as in an example, unless they name its subject.
EXAMPLE_SUBJECTS = re.compile(r"(?i)\b(bees?\b|beekeep|hive|honey|smoker|meadow|rural craft|bicycle|crate|bakery)")
INSTRUCTIONS = ("generate", "refine", "inspire", "inspire-changed", "edit")
Triples = set[tuple[str, ...]]


def _triples(*texts: object) -> Triples:
    runs = (re.findall(r"\w+", str(text).casefold()) for text in texts)
    return {triple for words in runs for triple in zip(words, words[1:], words[2:])}


@cache
def _sources() -> tuple[Triples, str, Triples]:
    """Those of the instructions; the example's idea; and those of the examples' captions."""
    idea, example = prompt_text("example").split("\n", 1)
    examples = [json.loads(example), json.loads(prompt_text("refine-example"))]
    return _triples(*map(prompt_text, INSTRUCTIONS)), idea, _triples(*(value for _, value in leaves(examples)))


def _copied(caption: CaptionData, source: Triples) -> list[AttributePath]:
    texts = ((path, _triples(value)) for path, value in leaves(caption))
    return [path for path, runs in texts if len(runs) >= MIN_TRIPLES and len(runs & source) >= MIN_SHARE * len(runs)]


def refuse_copies(caption: CaptionData, request: Request) -> None:
    """What the user gave doesn't count, even if it is our example."""
    instructions, idea, examples = _sources()
    given = _triples(request.text, *(value for _, value in leaves(request.caption)))
    advice = "Try another seed, or a larger model."
    if copied := _copied(caption, instructions - given):
        raise BadAnswer(f"The model copied its instructions into {format_path(copied[0])}. {advice}")
    copied = [] if idea in request.text.casefold() else _copied(caption, examples - given)
    for path in copied:
        if path[-1] in SUBJECT or EXAMPLE_SUBJECTS.search(str(value_at(caption, path))):
            raise BadAnswer(f"The model copied the example in its prompt into {format_path(path)}. {advice}")
