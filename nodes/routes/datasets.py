"""The routes of a dataset's review. They write only captions, and only inside a folder of the input folder."""

import asyncio
import io
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

from aiohttp import web
from PIL import ImageOps
from pydantic import BaseModel, Field, ValidationError
from server import PromptServer

from ...fibo_model.caption.editor_state import effective_caption, read_state
from ...fibo_model.caption.limits import MAX_BYTES
from ...fibo_model.data.listing import Listing
from ...fibo_model.errors import FiboError
from ...fibo_model.files.images import read_image
from ...fibo_model.sampling.sizes import MAX_SIDE
from ...fibo_model.training.config import DatasetSettings
from ...fibo_model.training.review import Review
from ..folders import choose, input_folders
from .answering import json_route

SIDES = {"small": 128, "large": 1024}
_writing = Lock()  # two saves into one table must not overlap


class Question(BaseModel):
    folder: str
    settings: dict[str, Any] = {}  # FIBO Dataset's
    size: int = Field(1024, ge=16, le=MAX_SIDE)
    where: str = ""
    name: str = ""
    was: str = ""
    state: str = ""  # the editor's
    wheres: list[str] = []
    path: str = ""
    find: str = ""
    value: str = ""


def _folder(name: str) -> Path:
    if not (path := choose(input_folders(), name)):
        raise FiboError("No folder is chosen.")
    return path


def _reviewing(answer: Callable[[Review, Question], Any]) -> Callable[[bytes], Any]:
    def read(body: bytes) -> Any:
        try:
            question = Question.model_validate_json(body)
        except ValidationError:
            raise FiboError("The request is not one that a dataset's review makes.") from None
        with _writing:
            return answer(Review(_folder(question.folder)), question)

    return read


def _save(review: Review, asked: Question) -> Any:
    review.save(asked.where, asked.name, asked.was, effective_caption(read_state(asked.state)))
    return {}


def _jpeg(folder: str, name: str, side: int) -> bytes:
    if not (file := Listing(_folder(folder)).find(name)):
        raise FiboError("The dataset has no such picture.")
    ImageOps.contain(read_image(file, side), (side, side)).save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


async def _picture(request: web.Request) -> web.Response:
    """As training sees it: upright, in sRGB and over white. Its address changes with its content."""
    try:
        query, side = request.query, choose(SIDES, request.match_info["side"])
        content = await asyncio.to_thread(_jpeg, query.get("folder", ""), query.get("name", ""), side)
    except FiboError as error:
        return web.json_response({"error": str(error)}, status=404)
    return web.Response(body=content, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def register_datasets() -> None:
    answers: dict[str, Callable[[Review, Question], Any]] = {
        "overview": lambda review, asked: review.overview(DatasetSettings.of(asked.settings), asked.size),
        "caption": lambda review, asked: review.caption(asked.where),
        "save": _save,
        "change": lambda review, asked: review.change_all(asked.wheres, asked.path, asked.find, asked.value),
    }
    routes = PromptServer.instance.routes
    for name, answer in answers.items():
        routes.post(f"/fibo/dataset/{name}")(json_route(_reviewing(answer), 8 * MAX_BYTES))
    routes.get("/fibo/dataset/picture/{side}")(_picture)
