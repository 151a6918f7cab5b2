"""Decoding under the grammar, with drafts that the model verifies.

One pass takes the last token, the tokens that the grammar forces after it, and a draft. A drafted token stays only
if it is the one that sampling picks at that place, and each place has its own random number. So drafts change the
number of passes and never the text.
"""

import json
from collections.abc import Callable
from random import Random
from typing import Protocol

import torch
from torch import Tensor

from ..messages import Dialect, shown_caption
from ..request import BadAnswer, Progress, Request
from .constraint import Constraint
from .drafts import Drafter

MAX_NEW_TOKENS = 4096


class Passes(Protocol):
    """Forward passes of a language model over one text. The first also reads the prompt (the prefill)."""

    device: torch.device
    rewinds: bool

    def __call__(self, tokens: list[int], keep: int) -> Tensor:
        """Read `tokens`, and give the logits [keep, vocabulary] after each of the last `keep`."""

    def during_prefill(self, call: Callable[[], object]) -> None:
        """Have `call` called now and then during the first pass, which can take a minute on a CPU."""

    def rewind(self, count: int) -> None:
        """Forget the last tokens."""


def sample_token(logits: Tensor, allowed: Tensor, temperature: float, dialect: Dialect, uniform: float) -> int:
    """Top-k, then top-p; the random number `uniform`, in 0..1, chooses among what is left."""
    forbidden = ~allowed[: len(logits)].to(logits.device)  # a tokenizer may list tokens that its model lacks
    logits = logits.float().nan_to_num(-1e30).masked_fill(forbidden, -torch.inf)
    if temperature < 1e-4:
        return int(logits.argmax())
    values, tokens = (part.cpu() for part in logits.topk(dialect.top_k))
    probabilities = ((values - values[0]) / temperature).softmax(0)
    probabilities = probabilities[probabilities.cumsum(0) - probabilities < dialect.top_p].cumsum(0)
    return int(tokens[int((probabilities < uniform * probabilities[-1]).sum())])


def _reference(constraint: Constraint, request: Request, dialect: Dialect) -> list[int]:
    """The caption to refine, as this model would write it."""
    if not request.caption or constraint.layout is None:
        return []
    caption = request.caption if dialect.uses_tags and dialect.reads_scores else shown_caption(request)
    text = json.dumps(caption, ensure_ascii=False, **constraint.layout)
    return constraint.vocabulary.tokenize_bytes(text.encode(errors="backslashreplace"))


def decode(
    passes: Passes, constraint: Constraint, request: Request, dialect: Dialect, progress: Progress, drafts: bool = True
) -> str:
    temperature, output = dialect.temperature_for(request), constraint.tokens
    read, layout, drafter = 0, None, None  # how much of the output the model has read
    passes.during_prefill(lambda: progress(""))
    while True:
        while not constraint.done and (token := constraint.forced()) is not None:
            constraint.add(token)
        progress(constraint.text.decode(errors="ignore"))
        if constraint.done:
            return constraint.text.decode()
        if len(output) > 2 * MAX_NEW_TOKENS:
            raise BadAnswer("The model did not bring the caption to an end.")
        if drafter is None or layout != constraint.layout:
            layout = constraint.layout
            drafter = Drafter(_reference(constraint, request, dialect), long_drafts=passes.device.type != "cpu")
        guesses = (drafter.draft(output), constraint.structure()) if drafts and passes.rewinds else ([],)
        draft = max(map(constraint.valid_prefix, guesses), key=len)
        rows = passes([*output[read:], *draft], len(draft) + 1)
        read = len(output) + len(draft)
        for logits, guess in zip(rows, [*draft, None]):
            if (token := constraint.forced()) is None:
                uniform = Random(f"{request.seed} {len(output)}").random()
                token = sample_token(logits, constraint.allowed(logits), temperature, dialect, uniform)
            constraint.add(token)
            if token != guess or constraint.done:
                break
        if wrong := read - (len(output) - 1):
            passes.rewind(wrong)
            read -= wrong
