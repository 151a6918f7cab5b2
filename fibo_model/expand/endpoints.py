"""The user's OpenAI-compatible endpoints. They are in a file outside ComfyUI's folders, out of any workflow's reach."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..errors import FiboError
from ..settings_files import read_toml
from .messages import AUTO

KINDS: dict[str, Any] = dict.fromkeys(("url", "model", "key", "key_env", "messages"), str) | {
    "timeout": int | float,
    "max_tokens": int,
    "retries": int,
}


@dataclass(frozen=True)
class Endpoint:
    name: str
    url: str = field(repr=False)
    model: str
    key: str = field(default="", repr=False)
    messages: str = AUTO
    timeout: float = 120  # seconds of silence
    max_tokens: int = 8192  # a reasoning model's thoughts count too
    retries: int = 3


def settings_file() -> Path:
    return Path(os.environ.get("FIBO_ENDPOINTS") or Path.home() / ".fibo" / "endpoints.toml")


def _tables() -> dict[str, Any]:
    return read_toml(settings_file()) if settings_file().exists() else {}


def endpoint_names() -> list[str]:
    return [name for name, table in _tables().items() if isinstance(table, dict)]


def find_endpoint(name: str) -> Endpoint:
    """No message quotes a value, since a key may have been typed in the wrong place."""
    table, where = _tables().get(name), f"[{name[:80]}] in {settings_file()}"
    if not isinstance(table, dict):
        raise FiboError(f"There is no endpoint {where}.")
    if inner := next((key for key, value in table.items() if isinstance(value, dict)), None):
        raise FiboError(f'{where}: put a name with a dot in quotes, as ["{name}.{inner}"].')
    for key, value in table.items():
        if key not in KINDS:
            raise FiboError(f"{where} has an unknown setting. The settings are {', '.join(KINDS)}.")
        if not isinstance(value, KINDS[key]) or (KINDS[key] is not str and not 0 <= value < 1e6):
            raise FiboError(f"{where}: {key} must be {'text in quotes' if KINDS[key] is str else 'a positive number'}.")
    values: dict[str, Any] = {key: value.strip() if isinstance(value, str) else value for key, value in table.items()}
    try:
        address = urlsplit(values.get("url", ""))
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-?A-~]+", values["url"]) or not values.get("model"):
        raise FiboError(f'{where} needs a model, and a url such as "http://localhost:11434/v1".')
    if variable := values.pop("key_env", None):
        values["key"] = os.environ.get(variable, "").strip()
        if not values["key"]:
            raise FiboError(f"{where}: the environment variable that key_env names is not set.")
    if not re.fullmatch(r"[!-~]*", values.get("key", "")):
        raise FiboError(f"{where}: the key has spaces or other characters that no key has. Paste it again.")
    path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    values["url"] = address._replace(path=f"{path}/chat/completions").geturl()
    return Endpoint(name, **values)
