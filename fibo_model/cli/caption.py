"""`fibo caption`, and reading a caption for the other commands."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from ..caption import CaptionData, edit_caption, is_prose, read_caption, read_to_generate, tidy, to_wire
from ..caption.files import MAX_PNG_BYTES, SUFFIXES, caption_text, read_caption_text
from ..caption.paths import set_attribute, split_setting


def names_a_file(argument: str) -> bool:
    """Whether it exists, or was meant to: a mistyped name must not be drawn as a caption."""
    folder, name = os.path.split(argument)  # pathlib would raise for a long caption
    if os.path.exists(argument):  # noqa: PTH110
        return True
    if not is_prose(argument) or "\n" in argument:
        return False
    suffix = re.search(r"(?<=\S)\.[A-Za-z]\w{1,6}$", name)
    if suffix and (" " not in argument or get_close_matches(suffix[0].lower(), SUFFIXES, cutoff=0.75)):
        return True
    return bool(re.match(r"(\.\.?|~|[A-Za-z]:)?[/\\]\S", argument)) or os.path.isdir(folder)  # noqa: PTH112


def text_from(argument: str, or_text: bool) -> str:
    """From a file or standard input; with `or_text`, an argument that names no file is the caption itself."""
    if argument == "-":
        return caption_text(sys.stdin.buffer.read(MAX_PNG_BYTES), "Standard input")
    return argument if or_text and not names_a_file(argument) else read_caption_text(Path(argument))


def caption_from(
    argument: str, or_text: bool = False, settings: Sequence[str] = (), edit: bool = False, masked: bool = False
) -> CaptionData:
    text = text_from(argument, or_text)
    for setting in settings:
        text = json.dumps(set_attribute(tidy(read_caption(text)), *split_setting(setting)))
    caption, remarks = read_to_generate(to_wire(edit_caption(text, masked=masked)) if edit else text)
    for remark in remarks:
        print(f"note: {remark}", file=sys.stderr)
    return caption


def run(args: Namespace) -> None:
    print(to_wire(caption_from(args.file, settings=args.set)))
