"""One chat completion over HTTP: streaming, time-outs, retries, and errors in plain words."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import requests

from ...errors import FiboError
from ...files.background import in_background
from ..request import BadAnswer, Progress
from .endpoints import Endpoint, settings_file

MAX_REPLY, MAX_ERROR_REPLY = 20_000_000, 100_000  # bytes; each token of a reply comes in a few hundred of its own
CHUNK = 256  # bytes: about one event, so that text shows as it comes
MAX_WAIT = 60  # seconds before a retry
OPTIONAL = ("seed", "temperature", "top_p", "max_tokens")  # some services refuse these; they are then left out
OVERFLOW = re.compile(r"context[ _](length|size|window|limit)|max_new_tokens", re.IGNORECASE)


@dataclass
class Reply:
    text: str = ""
    refusal: str = ""
    finish_reason: str = ""
    cancelled: Event = field(default_factory=Event)


class Transient(FiboError):
    """Worth another try, after the seconds that the server asked for."""

    def __init__(self, message: str, retry_after: float = 0, status: int = 0) -> None:
        super().__init__(message)
        self.retry_after, self.status = retry_after, status


class Rejected(BadAnswer):
    """The server finds fault with the request itself."""

    def __init__(self, endpoint: Endpoint, reason: str) -> None:
        super().__init__(f"The endpoint {endpoint.name} rejected the request: {reason}")
        self.reason = reason


def redacted(endpoint: Endpoint, text: object) -> str:
    """A server's words for a message. Some repeat the key that they were given."""
    words = " ".join(str(text).split())
    for secret in filter(None, (endpoint.key, urlsplit(endpoint.url).query)):
        words = words.replace(secret, "…")
    return words[:300]


def _explanation(body: Any) -> str:
    body = body[0] if isinstance(body, list) and body else body  # Gemini's is in a list
    if not isinstance(body, dict):
        return str(body)
    return _explanation(next((body[key] for key in ("error", "message", "detail") if key in body), ""))


def _chunks(response: requests.Response, limit: int) -> Iterator[bytes]:
    for chunk in response.iter_content(CHUNK):
        yield chunk
        limit -= len(chunk)
        if limit <= 0:
            return


def _lines(response: requests.Response) -> Iterator[bytes]:
    """requests' own has no limit, and slows down as a line grows."""
    pending = bytearray()
    for chunk in _chunks(response, MAX_REPLY):
        pending += chunk
        if b"\n" in chunk:
            *whole, pending = pending.split(b"\n")
            yield from map(bytes, whole)
    yield bytes(pending)


def _events(response: requests.Response) -> Iterator[Any]:
    if not response.headers.get("Content-Type", "").lower().startswith("text/event-stream"):  # it ignored `stream`
        yield json.loads(b"".join(_chunks(response, MAX_REPLY)))
        return
    for line in _lines(response):
        if line.startswith(b"data:") and (data := line[5:].strip()) not in (b"[DONE]", b""):
            yield json.loads(data)


def _status_error(endpoint: Endpoint, response: requests.Response) -> FiboError:
    name, status = f"The endpoint {endpoint.name}", response.status_code
    try:
        said = redacted(endpoint, _explanation(json.loads(b"".join(_chunks(response, MAX_ERROR_REPLY)))))
    except ValueError:
        said = redacted(endpoint, response.reason)
    header = response.headers.get("Retry-After", "")
    seconds = int(header) if header.isdecimal() else 0
    if status in (401, 403) or (status == 400 and "api key" in said.lower()):
        return FiboError(f"{name} refused the key. Check it in {settings_file()}.")
    if status == 429:
        return Transient(f"{name} is at its rate limit or out of quota. Try again later. It said: {said}", seconds)
    if status == 408 or status >= 500:
        return Transient(f"{name} failed with status {status}: {said}", seconds, status)
    if status == 404 or status < 400:
        return FiboError(f"{name} has no such address or model. Check its url and model. It said: {said}")
    if status not in (400, 413, 415, 422):  # such as an empty account
        return FiboError(f"{name} answered with status {status}: {said}")
    return Rejected(endpoint, said)


def _connection_error(endpoint: Endpoint, error: BaseException) -> FiboError:
    while cause := error.__cause__ or error.__context__:  # requests and urllib3 each wrap the system's error
        error = cause
    name = f"The endpoint {endpoint.name}"
    if isinstance(error, TimeoutError):
        return Transient(f"{name} was silent for {endpoint.timeout:g} s. If it is slow, raise its timeout.")
    kind = FiboError if isinstance(error, ConnectionRefusedError) else Transient
    return kind(f"{name} can't be reached, or broke off: {redacted(endpoint, error)}. Is it running?")


def _post(endpoint: Endpoint, body: dict[str, Any]) -> requests.Response:
    """The key and the user's images go to the stated address only, so no redirect is followed."""

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, this also keeps requests from sending a password from .netrc."""
        if endpoint.key:
            request.headers["Authorization"] = f"Bearer {endpoint.key}"
        return request

    return requests.post(
        endpoint.url,
        json=body,
        headers={"User-Agent": "comfyui-fibo"},
        auth=authorize,
        timeout=endpoint.timeout,
        stream=True,
        allow_redirects=False,
    )


def _add_event(endpoint: Endpoint, event: dict[str, Any], reply: Reply) -> None:
    if event.get("error"):
        raise Transient(f"The endpoint {endpoint.name} failed part-way: {redacted(endpoint, _explanation(event))}")
    for choice in (event.get("choices") or ())[:1]:
        part = choice.get("delta") or choice.get("message") or {}
        reply.text += part.get("content") or ""
        reply.refusal += part.get("refusal") or ""
        reply.finish_reason = choice.get("finish_reason") or reply.finish_reason


def _try_once(endpoint: Endpoint, body: dict[str, Any], reply: Reply) -> None:
    reply.text = reply.refusal = reply.finish_reason = ""
    try:
        with _post(endpoint, body) as response:
            if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
                raise _status_error(endpoint, response)
            for event in _events(response):
                if reply.cancelled.is_set():
                    return
                _add_event(endpoint, event, reply)
    except requests.RequestException as error:
        raise _connection_error(endpoint, error) from None
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise FiboError(f"The endpoint {endpoint.name} did not answer with a chat completion. Check its url.") from None
    if not reply.finish_reason and not reply.text.rstrip().endswith("}"):
        raise Transient(f"The endpoint {endpoint.name} broke off before the end of its reply.")


def _try_with_retries(endpoint: Endpoint, body: dict[str, Any], reply: Reply) -> None:
    failures = 0
    while not reply.cancelled.is_set():
        try:
            return _try_once(endpoint, body, reply)
        except Transient as error:
            if failures >= endpoint.retries or error.retry_after > MAX_WAIT:
                crashed = error.status == HTTPStatus.INTERNAL_SERVER_ERROR  # as some do on one picture
                raise (BadAnswer if crashed else FiboError)(str(error)) from None
            reply.cancelled.wait(error.retry_after or min(2**failures, MAX_WAIT))
            failures += 1
        except Rejected as error:
            refused = [key for key in OPTIONAL if key in body and key in error.reason]
            if OVERFLOW.search(error.reason):
                if "max_tokens" not in body:
                    raise BadAnswer(f"{error} Give the server a larger context.") from None
                refused = ["max_tokens"]  # the server then allows whatever its context has left
            if not refused:
                raise
            body = {key: value for key, value in body.items() if key not in refused}


def complete(endpoint: Endpoint, body: dict[str, Any], progress: Progress) -> Reply:
    reply = Reply()
    try:
        in_background(lambda: _try_with_retries(endpoint, body, reply), waiting=lambda: progress(reply.text))
    finally:
        reply.cancelled.set()
    return reply
