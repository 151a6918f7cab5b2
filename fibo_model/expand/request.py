"""What a user asks of a language model, and what every back end offers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

from PIL.Image import Image

from ..caption import CaptionData, is_prose, tidy, to_wire
from ..caption.colors import with_color_names
from ..caption.library import MENTION, Entry, Library
from ..caption.paths import resolve_path, value_at
from ..caption.schema import AttributePath
from ..errors import FiboError
from .quotes import lettering, outside_quotes

if TYPE_CHECKING:
    from .messages import Dialect

MAX_REQUEST = 8000  # characters of an idea or an instruction
MAX_INPUT = 24_000  # characters of a caption to refine, in wire format: well past FIBO's 3,000 tokens
MAX_ASPECT = 50
# `look` lists what is in a picture, for Check. `teach` thinks of requests that lead to a caption and on from it.
Task = Literal["generate", "refine", "inspire", "look", "teach"]
Progress = Callable[[str], object]  # given the text so far, even when it has not grown; it may raise to stop


class BadAnswer(FiboError):
    """This request was refused or badly answered. Another may go well, so a job of many goes on."""


@dataclass(frozen=True)
class Request:
    task: Task
    text: str = ""
    caption: CaptionData = field(default_factory=dict)  # the one to refine
    images: tuple[Image, ...] = ()
    locks: tuple[str, ...] = ()
    seed: int = 0
    temperature: float | None = None  # None is the back end's own
    edit: bool = False  # for the Edit models: the caption also gets an edit_instruction
    guide: str = ""  # a house style. Its quotes are not lettering
    library: Library = field(default_factory=Library)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", tidy(self.text.replace("\r\n", "\n").strip("\ufeff \t\n")))
        object.__setattr__(self, "caption", tidy(self.caption))
        if (length := len(self.text) + len(self.guide)) > MAX_REQUEST:
            raise FiboError(f"The request has {length:,} characters; the limit is {MAX_REQUEST:,}.")
        if re.search("[\ud800-\udfff]", self.text + self.guide):
            raise FiboError("The request holds bytes that are not text. Type or paste it again.")
        if not self.text.strip() and (self.task in ("generate", "refine") or self.edit):
            raise FiboError("Write an idea first." if self.task == "generate" else "Write an instruction first.")
        if self.task == "refine" and not self.caption:
            raise FiboError("The caption to refine is empty.")
        if (length := len(to_wire(self.caption))) > MAX_INPUT:
            raise FiboError(f"The caption to refine has {length:,} characters; the limit is {MAX_INPUT:,}.")
        for width, height in (image.size for image in self.images):
            if max(width, height) > MAX_ASPECT * min(width, height):
                raise FiboError(f"The image is {width}x{height}; one side may be at most {MAX_ASPECT} times the other.")
        _ = self.locked, self.quotes, self.entries  # their errors come before a model is loaded

    @cached_property
    def locked(self) -> dict[AttributePath, Any]:
        """Each lock's value. None means that the field stays empty."""
        paths = (resolve_path(self.caption, lock) for lock in self.locks)
        return {path: value_at(self.caption, path) for path in paths}

    @cached_property
    def quotes(self) -> list[str]:
        """The words that must reach text_render. In an idea that is itself JSON, quotes are only syntax."""
        is_json = self.text.startswith(("{", "```")) and not is_prose(self.text)
        return [] if is_json else lettering(self.text, self.caption)

    @cached_property
    def entries(self) -> list[Entry]:
        """Those that it names, outside its lettering."""
        return self.library.named_in(outside_quotes(self.text), outside_quotes(self.guide))

    @cached_property
    def in_words(self) -> str:
        """What the model is told. It needs words for each name and colour, and the style guide."""

        def spelt_out(text: str) -> str:
            return with_color_names(MENTION.sub(lambda match: self.library[match[1]].for_a_writer, text))

        lines = [
            self.text,
            self.guide.strip() and f"Style guide (none of its words are to be drawn): {self.guide.strip()}",
        ]
        return "\n".join(outside_quotes(line, spelt_out) for line in lines if line)


class Writer(Protocol):
    """A back end."""

    @property
    def name(self) -> str: ...

    @property
    def dialect(self) -> "Dialect": ...

    def write(self, request: Request, progress: Progress) -> str:
        """The model's answer, as JSON text."""

    def count(self, text: str) -> int:
        """About how many tokens FIBO's encoder will make of `text`."""
