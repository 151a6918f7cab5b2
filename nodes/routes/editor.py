"""What the editor asks of the server. Each route computes an answer from its request; none writes anything."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, ValidationError
from server import PromptServer

from ...fibo_model.caption import MAX_TOKENS, Caption, read_caption, require_fields, to_wire, with_scores
from ...fibo_model.caption.changes import diff
from ...fibo_model.caption.colors import palette_of, with_color_names
from ...fibo_model.caption.editor_state import State, effective_caption, read_state
from ...fibo_model.caption.files import MAX_PNG_BYTES, caption_text, to_readable
from ...fibo_model.caption.library import MENTION, handle_of
from ...fibo_model.caption.limits import MAX_BYTES
from ...fibo_model.caption.rebase import resolve_conflict, run_editor
from ...fibo_model.caption.replacing import imported, replaced, retyped
from ...fibo_model.checkpoint.files import Stored, read_stored
from ...fibo_model.checkpoint.tokenizer import find_tokenizer
from ...fibo_model.data.tables import read_lines
from ...fibo_model.errors import FiboError
from ...fibo_model.files.images import read_image
from ...fibo_model.networks.text_encoder import CaptionTokenizer
from ..folders import component_sources, download_folder, table_files, tokenizer_files
from .answering import json_route


class Question(BaseModel):
    state: str = ""
    incoming: str | None = None
    text: str = ""  # a whole caption, or a whole state
    was: str = ""  # the caption that `text` was typed over
    conflict: NonNegativeInt = 0
    encoder: str = ""  # a name in FIBO Text Encoder Loader's list
    table: str | None = None  # a name in FIBO Table's list
    before: str = ""
    after: str = ""


def _question(body: bytes) -> Question:
    try:
        return Question.model_validate(json.loads(body))
    except (ValidationError, ValueError, RecursionError):
        raise FiboError("The request is not one that the caption editor makes.") from None


def _shown(body: bytes) -> tuple[Question, State]:
    question = _question(body)
    return question, run_editor(question.state, question.incoming)[1]


def _state(body: bytes) -> Any:
    return {"state": _shown(body)[1].model_dump()}


def _retype(body: bytes) -> Any:
    question, state = _shown(body)
    return {"state": retyped(state, read_caption(question.was), read_caption(question.text)).model_dump()}


def _replace(body: bytes) -> Any:
    question, state = _shown(body)
    new = read_state(question.text)
    if "items" not in new.model_fields_set:  # a caption, not a state
        new = imported(new.caption, state.base)
    state, kept = replaced(state, new)
    return {"state": state.model_dump(), "kept": kept}


def _resolve(body: bytes) -> Any:
    question, state = _shown(body)
    if question.conflict < len(state.conflicts):
        state = resolve_conflict(state, question.conflict)
    return {"state": state.model_dump()}


def _export(body: bytes) -> Any:
    return to_readable(effective_caption(read_state(_question(body).state))).decode()


@lru_cache(maxsize=2)
def _tokenizer(source: Path | None) -> CaptionTokenizer:
    """For an encoder that isn't downloaded yet, any SmolLM3 tokenizer on this machine."""
    stored = read_stored(source) if source and source.is_file() else Stored(source or download_folder() / "-", {}, {})
    return find_tokenizer(stored, {}, tokenizer_files())


def _tokens(body: bytes) -> Any:
    question = _question(body)
    caption = effective_caption(read_state(question.state))
    try:
        tokenizer = _tokenizer(component_sources("text_encoders", "text_encoder").get(question.encoder))
    except FiboError:
        return {"tokens": None, "limit": MAX_TOKENS}
    return {"tokens": tokenizer.count(to_wire(with_scores(caption))) if caption else 0, "limit": MAX_TOKENS}


def _diff(body: bytes) -> Any:
    question = _question(body)
    changes = diff(read_caption(question.before), read_caption(question.after))
    return [change.as_json() for change in changes]


def _file(body: bytes) -> str:
    require_fields(read_caption(text := caption_text(body, "This file")))
    return text


def _mentions(body: bytes) -> Any:
    question = _question(body)
    table = table_files().get(question.table or "")
    texts = [question.text]
    with suppress(FiboError):  # the node will say what is wrong with it
        texts += read_lines(table) if table else []
    return [*dict.fromkeys(handle_of(name) for text in texts for name in MENTION.findall(text))]


def _palette(body: bytes) -> str:
    return palette_of(read_image(Path("This file"), 256, body))


def register_editor() -> None:
    answers: dict[str, tuple[Callable[[bytes], Any], int]] = {
        "schema": (lambda _: Caption.model_json_schema(), MAX_BYTES),
        "state": (_state, 3 * MAX_BYTES),
        "retype": (_retype, 4 * MAX_BYTES),
        "replace": (_replace, 3 * MAX_BYTES),
        "resolve": (_resolve, 3 * MAX_BYTES),
        "export": (_export, 2 * MAX_BYTES),
        "tokens": (_tokens, MAX_BYTES),
        "diff": (_diff, 2 * MAX_BYTES),
        "mentions": (_mentions, 8 * MAX_BYTES),
        "colors": (lambda body: with_color_names(_question(body).text), MAX_BYTES),
        "palette": (_palette, MAX_PNG_BYTES),
        "file": (_file, MAX_PNG_BYTES),
    }
    for name, (answer, limit) in answers.items():
        PromptServer.instance.routes.post(f"/fibo/{name}")(json_route(answer, limit))
