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
from ..answer_schema import Schema, answer_schema, portable_schema
from ..messages import AUTO, DIALECTS, Dialect, dialect_of, scaled, turns
from ..request import Progress, Request
from .endpoints import Endpoint
from .transport import complete, redacted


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

    def count(self, text: str) -> int:
        """English has 4.7 characters to a token, and an escape such as \\u4e2d up to five tokens."""
        return len(text) // 4 + 3 * text.count("\\u")

    def body(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [
            {"role": role, "content": text} for role, text in turns(request, self.dialect)
        ]
        if request.images:
            text = {"type": "text", "text": messages[-1]["content"]}
            messages[-1]["content"] = [*map(_image_part, request.images), text]
        shape = {"name": "caption", "strict": True, "schema": portable_schema(request, self.dialect)}
        return {
            "model": self.endpoint.model,
            "messages": messages,
            "response_format": {"type": "json_schema", "json_schema": shape},
            "stream": True,
            "max_tokens": self.endpoint.max_tokens,
            "temperature": self.dialect.temperature_for(request),
            "top_p": self.dialect.top_p,
            "seed": request.seed % 2**31,
        }

    def write(self, request: Request, progress: Progress) -> str:
        reply, name = complete(self.endpoint, self.body(request), progress), f"The endpoint {self.endpoint.name}"
        if reply.refusal or str(reply.finish_reason).startswith("content_filter"):
            raise FiboError(f"{name} refused this request. {redacted(self.endpoint, reply.refusal)}".strip())
        if reply.finish_reason == "length":
            raise FiboError(f"{name} cut its reply off at its token limit. Raise max_tokens or the server's context.")
        text = re.sub(r"(?s)^\s*<think>.*?</think>", "", reply.text)
        if is_prose(text):
            raise FiboError(
                f"{name} refused, or ignored the caption's schema. It said: {redacted(self.endpoint, text)}"
            )
        advice = "Does it support structured output (json_schema)?"
        try:
            caption = tidy(read_caption(text))
        except FiboError:
            raise FiboError(f"{name} did not answer with valid JSON. {advice}") from None
        # What Bria's models must give is the least that makes a whole caption.
        if (fault := next(_invalid_paths(caption, answer_schema(request, DIALECTS["FIBO-vlm"], {})), None)) is not None:
            raise FiboError(f"{name} gave a caption without a proper {format_path(fault)}. {advice}")
        return json.dumps(caption)
