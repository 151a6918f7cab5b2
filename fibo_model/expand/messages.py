"""What each kind of model is told, and how it is sampled."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..caption import to_wire
from ..caption.limits import leaves
from ..caption.paths import with_value
from ..errors import FiboError
from .request import Request

MIN_PIXELS, MAX_PIXELS = 200_704, 802_816
REFINE = "Caption:\n{}\n\nChange to make: {}"
PROMPTS = Path(__file__).parent / "prompts"


@dataclass(frozen=True)
class Dialect:
    """How a kind of model is prompted and sampled. Bria's use tagged messages; the others get our instructions."""

    uses_tags: bool
    temperature: float
    edits: bool = False
    reads_scores: bool = True  # in a caption to refine
    plans: bool = False  # a Refine's answer first says what is to change
    top_p: float = 0.9
    top_k: int = 20

    def writes_edit(self, request: Request) -> bool:
        """Whether the model itself words the edit_instruction."""
        wanted = self.edits if self.uses_tags else request.edit
        return wanted and request.task == "inspire" and bool(request.text)

    def temperature_for(self, request: Request) -> float:
        if request.temperature is not None:
            return request.temperature
        return self.temperature if self.uses_tags or request.task in ("generate", "teach") else COPYING_TEMPERATURE


COPYING_TEMPERATURE = 0.2  # for copying a caption or describing an image
AUTO = "auto"
DIALECTS = {
    "general": Dialect(uses_tags=False, temperature=0.6, plans=True),
    "FIBO-vlm": Dialect(uses_tags=True, temperature=0.2),
    "FIBO-edit-vlm": Dialect(uses_tags=True, temperature=0.4, edits=True),
    "trained": Dialect(uses_tags=True, temperature=0.2, reads_scores=False, plans=True),  # by `fibo train-writer`
}


def dialect_of(model: str, choice: str = AUTO) -> Dialect:
    """Bria's models are plain Qwen3-VL in all but their names."""
    if choice == AUTO:
        match = re.search(r"fibo[-_ ]?(edit[-_ ]?)?vlm", model, re.IGNORECASE)
        choice = "general" if not match else "FIBO-edit-vlm" if match[1] else "FIBO-vlm"
    if choice not in DIALECTS:
        raise FiboError(f"messages must be one of {', '.join([AUTO, *DIALECTS])}.")
    return DIALECTS[choice]


def scaled(image: Image.Image) -> Image.Image:
    area = image.width * image.height
    factor = (min(max(area, MIN_PIXELS), MAX_PIXELS) / area) ** 0.5
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BICUBIC)


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace").decode()


def shown_caption(request: Request) -> dict[str, Any]:
    """The caption as a general model is to write it back: without its scores, or space at the end of a text."""
    caption = dict(request.caption)
    for path, value in leaves(request.caption):
        if isinstance(value, str) and value.endswith(" "):
            caption = with_value(caption, path, value.rstrip(" "))
    if isinstance(aesthetics := caption.get("aesthetics"), dict):
        caption["aesthetics"] = {key: value for key, value in aesthetics.items() if not key.endswith("_score")}
    return caption


def style_first(fields: dict[str, Any]) -> dict[str, Any]:
    """A small model that comes to the medium after the lens and the focus calls everything a photograph."""
    return {key: fields[key] for key in ("artistic_style", "style_medium", *fields)}


def prompt_text(name: str) -> str:
    return (PROMPTS / f"{name}.txt").read_text(encoding="utf-8").strip()


def _tagged(request: Request, dialect: Dialect) -> str:
    instructions = f"Editing instructions:\n{request.in_words}"
    if request.task == "generate":
        return f"<generate>\n{request.in_words}"
    if request.task == "refine":
        caption = request.caption if dialect.reads_scores else shown_caption(request)
        return f"<refine>\nInput:\n{to_wire(caption)}\n{instructions}"
    if dialect.writes_edit(request):
        return f"<edit>\n{instructions}"
    return f"<refine>\n{instructions}" if request.in_words else "<inspire>"


def turns(request: Request, dialect: Dialect) -> list[tuple[str, str]]:
    """(role, text). The request's images belong in front of the last text."""
    if request.task == "look":
        return [("user", prompt_text("look"))]
    if request.task == "teach":
        return [("user", f"{prompt_text('teach')}\n\n{compact(shown_caption(request))}")]
    if dialect.uses_tags:
        return [("user", _tagged(request, dialect))]
    task = request.task
    if task == "refine":
        notes = [f"These fields stay as they are: {', '.join(request.locks)}"] * bool(request.locks)
        before, change, after = json.loads(prompt_text("refine-example")).values()
        example = [("user", REFINE.format(compact(before), change)), ("assistant", compact(after))]
        ask = REFINE.format(compact(shown_caption(request)), request.in_words)
        return [("system", prompt_text("refine")), *example, ("user", "\n".join([ask, *notes]))]
    notes = [f"Lettering to draw, exactly: {compact(request.quotes)}"] * bool(request.quotes)
    if task == "generate":
        idea, answer = prompt_text("example").split("\n", 1)
        example = [("user", f"Idea: {idea}"), ("assistant", compact(style_first(json.loads(answer))))]
        return [
            ("system", prompt_text("generate")),
            *example,
            ("user", "\n".join([f"Idea: {request.in_words}", *notes])),
        ]
    ask = f"{prompt_text('edit' if request.edit else 'inspire-changed')} {request.in_words}" if request.in_words else ""
    return [("user", "\n".join([prompt_text("inspire"), *filter(None, [ask]), *notes]))]
