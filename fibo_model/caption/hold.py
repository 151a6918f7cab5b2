"""What the editor tells Redraw: the render to start from, and the artist's corrections to the region."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from ..errors import FiboError
from .editor_state import Share, Shares

FORMAT = 1


class Stroke(BaseModel, extra="forbid", defer_build=True):
    points: Annotated[list[tuple[Share, Share]], Field(max_length=5000)]
    radius: Annotated[float, Field(gt=0, le=1)]  # as a share of the width
    erase: bool = False


class ImageFile(BaseModel, defer_build=True):
    """As ComfyUI names one."""

    filename: str
    subfolder: str = ""
    type: Literal["output", "temp", "input"] = "output"


class Hold(BaseModel, extra="forbid", defer_build=True):
    fibo_hold: int = FORMAT
    on: bool = False
    image: ImageFile | None = None
    caption: str = ""  # the one that the image shows
    grow: Annotated[float, Field(ge=-1, le=1)] = 0  # as a share of the width
    strokes: Annotated[list[Stroke], Field(max_length=500)] = []
    preview: bool = False  # find the region, and draw nothing
    placed: dict[str, Shares] = {}  # by path in `caption`: the boxes that the image was drawn to
    found: dict[str, Shares] = {}  # and those where its items were found
    # The editor adds these from its state.
    locks: list[str] = []
    boxes: dict[str, Shares] = {}


def read_hold(text: str) -> Hold:
    try:
        hold = Hold.model_validate_json(text or "{}")
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"])) or "its start"
        raise FiboError(f"hold is not what FIBO Caption Editor gives: it differs at {where}.") from None
    if hold.fibo_hold != FORMAT:
        raise FiboError("This editor was saved by a newer version of ComfyUI-FIBO. Update the pack to open it.")
    return hold
