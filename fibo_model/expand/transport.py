"""One chat completion over HTTP: streaming, time-outs, retries, and errors in plain words."""

import json
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from threading import Event, Thread
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from ..errors import FiboError
from .endpoints import Endpoint, settings_file
from .request import Progress

MAX_REPLY = 20_000_000  # bytes; each token comes in a few hundred of its own
LONGEST_WAIT = 60  # seconds
OPTIONAL = ("seed", "temperature", "top_p", "max_tokens")  # some services refuse these; they are then left out
POLL = 0.1


@dataclass
class Reply:
    text: str = ""
    refusal: str = ""
    finish: str = ""
    abandoned: Event = field(default_factory=Event)


class Transient(FiboError):
    """Worth another try, after the seconds that the server asked for."""

    def __init__(self, message: str, after: float = 0) -> None:
        super().__init__(message)
        self.after = after


class _NoRedirects(HTTPRedirectHandler):
    """The key and the user's images go to the stated address only."""

    def redirect_request(self, *_: Any) -> None:
        return None


def quoted(endpoint: Endpoint, text: object) -> str:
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


def _failure(endpoint: Endpoint, error: HTTPError) -> FiboError:
    raw, name, status = error.read(100_000), f"The endpoint {endpoint.name}", error.code
    try:
        said = quoted(endpoint, _explanation(json.loads(raw)))
    except ValueError:
        said = quoted(endpoint, error.reason)
    after = int(header) if (header := error.headers.get("Retry-After", "")).isdecimal() else 0
    if status in (401, 403) or (status == 400 and "api key" in said.lower()):
        return FiboError(f"{name} refused the key. Check it in {settings_file()}.")
    if status == 429:
        return Transient(f"{name} is at its rate limit or out of quota. Try again later. It said: {said}", after)
    if status == 408 or status >= 500:
        return Transient(f"{name} failed with status {status}: {said}", after)
    if status == 404 or status < 400:
        return FiboError(f"{name} has no such address or model. Check its url and model. It said: {said}")
    return FiboError(f"{name} rejected the request: {said}")


def _events(response: Any) -> Iterator[Any]:
    if response.headers.get_content_type() != "text/event-stream":  # it ignored `stream`
        yield json.loads(response.read(MAX_REPLY))
        return
    left = MAX_REPLY
    while left > 0 and (line := response.readline(left)):
        left -= len(line)
        if line.startswith(b"data:") and (data := line[5:].strip()) not in (b"[DONE]", b""):
            yield json.loads(data)


def _exchange(endpoint: Endpoint, body: dict[str, Any], reply: Reply) -> None:
    name = f"The endpoint {endpoint.name}"
    headers = {"Content-Type": "application/json", "User-Agent": "comfyui-fibo"}
    headers |= {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    request = Request(endpoint.url, json.dumps(body).encode(), headers)
    reply.text = reply.refusal = reply.finish = ""
    try:
        with build_opener(_NoRedirects).open(request, timeout=endpoint.timeout) as response:
            for event in _events(response):
                if reply.abandoned.is_set():
                    return
                if event.get("error"):
                    raise Transient(f"{name} failed part-way: {quoted(endpoint, _explanation(event))}")
                for choice in (event.get("choices") or ())[:1]:
                    part = choice.get("delta") or choice.get("message") or {}
                    reply.text += part.get("content") or ""
                    reply.refusal += part.get("refusal") or ""
                    reply.finish = choice.get("finish_reason") or reply.finish
    except HTTPError as error:
        raise _failure(endpoint, error) from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            raise Transient(
                f"{name} was silent for {endpoint.timeout:g} s. If it is slow, raise its timeout."
            ) from None
        kind = FiboError if isinstance(cause, ConnectionRefusedError) else Transient
        raise kind(f"{name} can't be reached, or broke off: {quoted(endpoint, cause)}. Is it running?") from None
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise FiboError(f"{name} did not answer with a chat completion. Check its url.") from None
    if not reply.finish and not reply.text.rstrip().endswith("}"):
        raise Transient(f"{name} broke off before the end of its reply.")


def _persist(endpoint: Endpoint, body: dict[str, Any], reply: Reply) -> None:
    failures = count()
    while not reply.abandoned.is_set():
        try:
            return _exchange(endpoint, body, reply)
        except Transient as error:
            if (tried := next(failures)) >= endpoint.retries or error.after > LONGEST_WAIT:
                raise FiboError(str(error)) from None
            reply.abandoned.wait(error.after or min(2**tried, LONGEST_WAIT))
        except FiboError as error:
            said = str(error).partition("rejected the request")[2]
            if not (refused := [key for key in OPTIONAL if key in body and key in said]):
                raise
            body = {key: value for key, value in body.items() if key not in refused}


def complete(endpoint: Endpoint, body: dict[str, Any], progress: Progress) -> Reply:
    """The exchange has a thread of its own, so that `progress` can stop the wait for a silent server."""
    reply, outcome = Reply(), Future[None]()

    def work() -> None:
        try:
            outcome.set_result(_persist(endpoint, body, reply))  # type: ignore[func-returns-value]
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    try:
        while not wait([outcome], POLL).done:
            progress(reply.text)
    finally:
        reply.abandoned.set()
    outcome.result()
    return reply
