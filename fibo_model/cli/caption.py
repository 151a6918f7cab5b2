"""`fibo caption`, and reading a caption for the other commands."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..caption import CaptionData, edit_caption, read_caption, read_to_generate, tidy, to_wire
from ..caption.files import MAX_PNG_BYTES, SUFFIXES, caption_text, read_caption_text
from ..caption.paths import set_attribute, split_setting


def text_from(argument: str, or_text: bool) -> str:
    """From a file or standard input; with `or_text`, an argument that names no file is the caption itself."""
    names_a_file = os.path.exists(argument) or argument.lower().endswith(SUFFIXES)  # noqa: PTH110
    if argument == "-":
        return caption_text(sys.stdin.buffer.read(MAX_PNG_BYTES), "Standard input")
    return argument if or_text and not names_a_file else read_caption_text(Path(argument))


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
