"""An OpenAI-compatible endpoint as a writer."""

import json
import re
from collections.abc import Iterator
from typing import Any

from PIL.Image import Image

from ...caption import is_prose, read_caption, tidy
from ...caption.schema import AttributePath, format_path
from ...errors import FiboError
from ...files.images import jpeg_url
from ..answer_schema import Schema, answer_schema, portable_schema, without_bounds
from ..messages import AUTO, DIALECTS, Dialect, compact, dialect_of, scaled, turns
from ..request import BadAnswer, Progress, Request
from .endpoints import Endpoint
from .transport import Rejected, Reply, complete, redacted

# Ways to ask for JSON, from the strictest. The answer is checked in the same way after each.
SCHEMA, SCHEMA_WITHOUT_BOUNDS, ANY_JSON = FORMATS = range(3)


def _image_part(image: Image) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": jpeg_url(scaled(image), 95)}}


def _invalid_paths(value: Any, shape: Schema, path: AttributePath = ()) -> Iterator[AttributePath]:
    """Where a tidied answer lacks what is required, or has another kind of thing."""
    kinds: dict[str, Any] = {"object": dict, "array": list, "string": str, "integer": int}
    shape = shape.get("anyOf", [shape])[0]  # the other choice is an empty value, which tidying has dropped
    if not isinstance(value, kinds.get(shape.get("type", ""), object)):
        yield path
    elif "properties" in shape:
        for key, inner in shape["properties"].items():
            if key in value or (key in shape["required"] and "items" not in inner and inner.get("required", True)):
                yield from _invalid_paths(value.get(key), inner, (*path, key))
    elif "items" in shape:
        for index, item in enumerate(value):
            yield from _invalid_paths(item, shape["items"], (*path, index))


class RemoteWriter:
    def __init__(self, endpoint: Endpoint, messages: str = AUTO) -> None:
        self.endpoint = endpoint
        self.dialect: Dialect = dialect_of(endpoint.model, endpoint.messages if messages == AUTO else messages)
        self.format = SCHEMA  # the first that this endpoint has taken

    @property
    def name(self) -> str:
        return self.endpoint.name

    def count(self, text: str) -> int:
        """English has 4.7 characters to a token, and an escape such as \\u4e2d up to five tokens."""
        return len(text) // 4 + 3 * text.count("\\u")

    def body(self, request: Request, answer_format: int = SCHEMA) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [
            {"role": role, "content": text} for role, text in turns(request, self.dialect)
        ]
        schema = portable_schema(request, self.dialect)
        schema = schema if answer_format == SCHEMA else without_bounds(schema)
        wanted = {"type": "json_schema", "json_schema": {"name": "caption", "strict": True, "schema": schema}}
        if answer_format == ANY_JSON:
            wanted = {"type": "json_object"}
            if not self.dialect.uses_tags:  # Bria's models know the fields
                messages[-1]["content"] += f"\nAnswer with one JSON object in this schema: {compact(schema)}"
        if request.images:
            text = {"type": "text", "text": messages[-1]["content"]}
            messages[-1]["content"] = [*map(_image_part, request.images), text]
        return {
            "model": self.endpoint.model,
            "messages": messages,
            "response_format": wanted,
            "stream": True,
            "max_tokens": self.endpoint.max_tokens,
            "temperature": self.dialect.temperature_for(request),
            "top_p": self.dialect.top_p,
            "seed": request.seed % 2**31,
        }

    def _complete(self, request: Request, progress: Progress) -> Reply:
        """A service's reason for rejecting a schema is often too vague to tell from any other."""
        for answer_format in FORMATS[self.format :]:
            try:
                reply = complete(self.endpoint, self.body(request, answer_format), progress)
            except Rejected as error:
                rejection = error
            else:
                self.format = answer_format
                return reply
        raise rejection

    def write(self, request: Request, progress: Progress) -> str:
        reply, name = self._complete(request, progress), f"The endpoint {self.endpoint.name}"
        if reply.refusal or str(reply.finish_reason).startswith("content_filter"):
            raise BadAnswer(f"{name} refused this request. {redacted(self.endpoint, reply.refusal)}".strip())
        if reply.finish_reason == "length":
            raise BadAnswer(f"{name} cut its reply off at its token limit. Raise max_tokens or the server's context.")
        text = re.sub(r"(?s)^\s*<think>.*?</think>", "", reply.text)
        if is_prose(text):
            raise BadAnswer(
                f"{name} refused, or ignored the caption's schema. It said: {redacted(self.endpoint, text)}"
            )
        advice = "Try another seed, or a model or service with structured output (json_schema)."
        try:
            caption = tidy(read_caption(text))
        except FiboError:
            raise BadAnswer(f"{name} did not answer with valid JSON. {advice}") from None
        # What Bria's models must give is the least that makes a whole caption.
        if (fault := next(_invalid_paths(caption, answer_schema(request, DIALECTS["FIBO-vlm"], {})), None)) is not None:
            raise BadAnswer(f"{name} gave a caption without a proper {format_path(fault)}. {advice}")
        return json.dumps(caption)
