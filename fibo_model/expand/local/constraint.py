"""Which tokens may come next: llguidance's grammar of the answer, and the limits that make it end."""

import json
import re
from functools import lru_cache
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer
from torch import Tensor

from ...caption import to_wire
from ...errors import FiboError
from ..answer_schema import KEYS, answer_schema, fixed_values
from ..messages import Dialect, compact
from ..request import Request
from .length_limits import LengthLimiter

COMPACT = {"separators": (",", ":")}
# The start of an answer, up to where it has shown all of its layout.
_OPENING = re.compile(rb'\{(\s*)"\w+"(\s*:\s*)"(?:[^"\\]|\\.)*"(\s*,\s*)"')


@lru_cache(maxsize=2)
def _quote_token_masks(vocabulary: LLTokenizer) -> Tensor:
    """Masks of the tokens that have a quote: anywhere, after a space, at their start, and after a sentence's end."""
    pieces = (vocabulary.decode_bytes([token]) for token in range(vocabulary.vocab_size))
    kinds = [(b'"' in each, b' "' in each, each[:1] == b'"', each.lstrip(b".!?)")[:1] == b'"') for each in pieces]
    return torch.tensor(kinds).T.contiguous()


class Constraint:
    def __init__(self, vocabulary: LLTokenizer, request: Request, dialect: Dialect) -> None:
        self.vocabulary, self.tokens, self.text = vocabulary, list[int](), b""
        # Text that spells a control token can't be dictated. It is put in afterwards.
        fixed = {
            path: value
            for path, value in fixed_values(request).items()
            if not any(map(vocabulary.is_special_token, vocabulary.tokenize_str(compact(value))))
        }
        self.schema = answer_schema(request, dialect, fixed)
        self.limiter = LengthLimiter(request, len(vocabulary.tokenize_str(to_wire(request.caption))), dialect.uses_tags)
        # As arguments of json.dumps. Bria's models choose their own, and are then held to it.
        self.layout: dict[str, Any] | None = None if dialect.uses_tags else COMPACT
        self.matcher = self._matcher()

    def _matcher(self) -> LLMatcher:
        options: Any = {"json_allow_general_unicode_escapes": True}
        if self.layout and "separators" in self.layout:
            item, key = self.layout["separators"]
            options |= {"whitespace_flexible": False, "item_separator": item, "key_separator": key}
        else:
            options |= {"whitespace_pattern": r"[ \t\n]{1,24}"}
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(self.schema), overrides=options)
        matcher = LLMatcher(self.vocabulary, grammar, log_level=0)
        matcher.consume_tokens(self.tokens)
        return matcher

    def _check(self) -> None:
        if self.matcher.is_error():
            raise FiboError(f"The caption's grammar failed: {self.matcher.get_error().splitlines()[0][:200]}")

    @property
    def done(self) -> bool:
        self._check()
        return self.matcher.is_accepting()

    def add(self, token: int) -> None:
        self.matcher.consume_token(token)
        self._check()
        piece = self.vocabulary.decode_bytes([token])
        self.tokens.append(token)
        self.text += piece
        self.limiter.add(piece)
        if self.layout is None and (opening := _OPENING.match(self.text)):
            indent, key, item = (part.decode() for part in opening.groups())
            self.layout = {"indent": indent.lstrip("\n")}
            if not indent and "\n" not in key + item:
                loose, self.layout = self.matcher, {"separators": (item, key)}
                self.matcher = fixed if not (fixed := self._matcher()).is_error() else loose

    def forced(self) -> int | None:
        """The next token, if there is no choice."""
        if tokens := self.matcher.compute_ff_tokens():
            return tokens[0]
        closers = (self.vocabulary.greedy_tokenize(chr(byte))[:1] for byte in self.limiter.closers())
        return next((token[0] for token in closers if self.matcher.validate_tokens(token)), None)

    def allowed(self, logits: Tensor) -> Tensor:
        """A mask over the vocabulary."""
        if (token := self.forced()) is not None:
            return torch.arange(self.vocabulary.vocab_size) == token
        mask = torch.frombuffer(bytearray(self.matcher.compute_logit_bias()), dtype=torch.uint8).bool()
        self._check()
        quoted, spaced, leading, closing = _quote_token_masks(self.vocabulary)
        # A general model that opens a quotation with " would end its text in mid-sentence.
        opening = (spaced | leading if self.text.endswith(b" ") else spaced) & (self.layout is COMPACT)
        top_token = int(logits.argmax())
        # One that wants to end a text, but with the wrong bracket or comma, would otherwise have to ramble on.
        ending = self.limiter.string and quoted[top_token] and not (mask[top_token] or opening[top_token])
        narrowed = mask & ~opening & (closing if ending else True)
        return narrowed if narrowed.any() else mask

    def structure(self) -> list[int]:
        """A draft of the keys and punctuation that come next, up to the start of a value."""
        if certain := self.matcher.compute_ff_bytes():  # left unforced, since a longer token may begin with them
            return self.vocabulary.tokenize_bytes(certain)
        if not self.limiter.in_key or self.limiter.string or self.limiter.key not in KEYS:
            return []
        colon = (self.layout or {}).get("separators", ("", ": "))[1]
        later = (key for key in KEYS[KEYS.index(self.limiter.key) + 1 :] if key != "number_of_objects")  # which is rare
        guesses = (self.vocabulary.tokenize_str(f'{key}"{colon}"') for key in later)
        return next((guess for guess in guesses if self.valid_prefix(guess) == guess), [])

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        return tokens[: self.matcher.validate_tokens(tokens)]
