"""The user's OpenAI-compatible endpoints. They are in a file outside ComfyUI's folders, out of any workflow's reach.

No message quotes a value, since a key may have been typed in the wrong place.
"""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ...errors import FiboError
from ...files.toml import read_toml
from ..messages import AUTO

NUMBERS = ("timeout", "max_tokens", "retries")
PRINTABLE = re.compile(r"[!-~]*")


class EndpointSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    url: str = Field(repr=False)
    model: str = Field(min_length=1)
    key: str = Field(default="", repr=False)
    key_env: str = Field(default="", repr=False)
    messages: str = AUTO
    timeout: float = Field(default=120, gt=0, lt=1e6)  # seconds of silence
    max_tokens: int = Field(default=8192, ge=0, lt=1e6)  # a reasoning model's thoughts count too
    retries: int = Field(default=3, ge=0, lt=1e6)

    @field_validator("url")
    @classmethod
    def _completions_url(cls, url: str) -> str:
        address = urlsplit(url)
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        if not usable or "@" in url or not PRINTABLE.fullmatch(url):
            raise ValueError("not an address")
        path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return address._replace(path=f"{path}/chat/completions").geturl()


class Endpoint(EndpointSettings):
    name: str


def settings_file() -> Path:
    return Path(os.environ.get("FIBO_ENDPOINTS") or Path.home() / ".fibo" / "endpoints.toml")


def _tables() -> dict[str, Any]:
    return read_toml(settings_file()) if settings_file().exists() else {}


def endpoint_names() -> list[str]:
    return [name for name, table in _tables().items() if isinstance(table, dict)]


def _explained(error: ValidationError, where: str) -> FiboError:
    mistakes = error.errors(include_input=False)
    if any(mistake["type"] == "extra_forbidden" for mistake in mistakes):
        return FiboError(
            f"{where} has an unknown setting. The settings are {', '.join(EndpointSettings.model_fields)}."
        )
    setting = mistakes[0]["loc"][0]
    if setting in ("url", "model"):
        return FiboError(f'{where} needs a model, and a url such as "http://localhost:11434/v1".')
    return FiboError(f"{where}: {setting} must be {'a positive number' if setting in NUMBERS else 'text in quotes'}.")


def find_endpoint(name: str) -> Endpoint:
    table, where = _tables().get(name), f"[{name[:80]}] in {settings_file()}"
    if not isinstance(table, dict):
        raise FiboError(f"There is no endpoint {where}.")
    if inner := next((key for key, value in table.items() if isinstance(value, dict)), None):
        raise FiboError(f'{where}: put a name with a dot in quotes, as ["{name}.{inner}"].')
    try:
        settings = EndpointSettings.model_validate(table)
    except ValidationError as error:
        raise _explained(error, where) from None
    key = os.environ.get(settings.key_env, "").strip() if settings.key_env else settings.key
    if settings.key_env and not key:
        raise FiboError(f"{where}: the environment variable that key_env names is not set.")
    if not PRINTABLE.fullmatch(key):
        raise FiboError(f"{where}: the key has spaces or other characters that no key has. Paste it again.")
    return Endpoint.model_validate(table | {"name": name, "key": key})
