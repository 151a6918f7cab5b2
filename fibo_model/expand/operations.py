"""From a request to a finished caption, whichever back end writes it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..caption import MAX_TOKENS, CaptionData, read_caption, tidy, to_wire, with_scores
from ..caption.changes import Change, diff
from ..caption.library import with_entries
from ..caption.limits import leaves
from ..caption.paths import value_at, with_value
from ..caption.schema import THRESHOLDS, SceneObject
from ..errors import FiboError
from .answer_schema import KEYS, PLAN, REWORDED
from .copying import refuse_copies
from .locks import with_locks
from .quotes import with_lettering, without_guide_lettering
from .request import Progress, Request, Writer

SAFE_TOKENS = MAX_TOKENS * 9 // 10  # a writer counts with its own tokenizer
FILLER = re.compile(
    r"(none|n/a|not applicable|not specified)( visible| \(.*\)|, (as|since) it is .*)?\.?", re.IGNORECASE
)
TEXTURE_MARKER = re.compile(r"\s*End of texture answer\.?")  # Bria's VLMs learned it from their training captions
UNCHANGED = "Refine changed nothing. Word the instruction more directly, try another seed, or check the locks."


@dataclass(frozen=True)
class WriterResult:
    caption: CaptionData
    changes: list[Change]  # of a Refine
    remarks: list[str]


def _shortened(caption: CaptionData, request: Request, count: Callable[[str], int]) -> CaptionData:
    """Within FIBO's limit, by cutting the longest texts. Locked ones, and lettering that was asked for, stay whole."""
    limit = min(max(SAFE_TOKENS, count(to_wire(with_scores(request.caption))) if request.caption else 0), MAX_TOKENS)
    locked = {value for _, value in leaves([*request.locked.values(), *(entry.values for entry in request.entries)])}
    while count(to_wire(caption)) > limit:
        texts = [
            (path, value)
            for path, value in leaves(caption)
            if isinstance(value, str) and len(value) > 12 and not any(quote in value for quote in request.quotes)
            if value not in locked
        ]
        if not texts:
            if count(to_wire(caption)) <= MAX_TOKENS:
                break
            raise FiboError(f"The locked fields and the lettering leave no room in FIBO's {MAX_TOKENS:,} tokens.")
        path, text = max(texts, key=lambda pair: len(json.dumps(pair[1])))
        head = text[: len(text) * 3 // 4]
        whole = re.match(r"(?s).{12,}[.!?](?= )|.{12,}(?= )", head)  # sentences, or else words
        caption = with_value(caption, path, whole[0] if whole else head)
    return caption


def _with_user_fields(caption: CaptionData, request: Request) -> CaptionData:
    """Restore the user's own keys, which a model drops, and texts in which it changed only the spacing."""
    for path, before, after in diff(request.caption, caption):
        dropped = after is None and any(isinstance(step, str) and step not in KEYS for step in path)
        if dropped or (isinstance(before, str) and isinstance(after, str) and before.split() == after.split()):
            caption = with_value(caption, path, before)
    return caption


def _without_fillers(caption: CaptionData, request: Request) -> CaptionData:
    """Small models give a door's clothing as "None", where FIBO's captions leave the field out."""
    given = {value for _, value in leaves(request.caption)}
    for path, value in list(leaves(caption)):
        field = SceneObject.model_fields.get(str(path[-1]))
        optional = path[0] == "objects" and field and not field.is_required()
        if optional and value not in given and FILLER.fullmatch(str(value).strip()):
            caption = with_value(caption, path, None)
    return caption


def _without_markers(caption: CaptionData, request: Request) -> CaptionData:
    """A text that was given, and that the model has copied, stays as it was."""
    given = {value for _, value in leaves(request.caption)}
    for path, value in list(leaves(caption)):
        if isinstance(value, str) and TEXTURE_MARKER.search(value) and value not in given and path[-1] != "text":
            caption = with_value(caption, path, TEXTURE_MARKER.sub("", value))
    return caption


def _with_scores(caption: CaptionData, request: Request) -> CaptionData:
    """The quality scores are those of the caption that is refined, or else the highest. The model's are ignored."""
    for score in THRESHOLDS:
        caption = with_value(caption, path := ("aesthetics", score), value_at(request.caption, path))
    return caption if request.task == "refine" else with_scores(caption)


def _with_entries(caption: CaptionData, request: Request) -> CaptionData:
    return with_entries(caption, request.entries, request.caption)


def _choose_instruction(caption: CaptionData, request: Request) -> None:
    """The model's own wording counts where it has seen the picture. Otherwise the user's does."""
    reworded, written = caption.pop(REWORDED, None), caption.pop("edit_instruction", None)
    if request.task == "inspire" and request.text and (written or reworded):
        caption["edit_instruction"] = written or reworded
    elif request.edit:
        caption["edit_instruction"] = request.text
    elif written and "edit_instruction" in request.caption:
        caption["edit_instruction"] = written


def write_caption(writer: Writer, request: Request, progress: Progress = lambda text: None) -> WriterResult:
    caption, remarks = tidy(read_caption(writer.write(request, progress))), []
    caption.pop(PLAN, None)
    refuse_copies(caption, request)
    _choose_instruction(caption, request)
    caption = without_guide_lettering(caption, request.guide, request.quotes, request.caption)
    whole = with_lettering(caption, request.quotes, request.caption)
    for correction in (_without_markers, _without_fillers, _with_scores, _with_user_fields, _with_entries, with_locks):
        whole = tidy(correction(whole, request))
    if (caption := _shortened(whole, request, writer.count)) != whole:
        remarks.append(f"The longest fields were cut to fit FIBO's {MAX_TOKENS:,} tokens.")
    if request.task != "refine":
        return WriterResult(caption, [], remarks)
    changes = diff(request.caption, caption)
    return WriterResult(caption, changes, remarks if changes else [UNCHANGED, *remarks])
