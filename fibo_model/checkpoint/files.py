"""Safetensors on disk: single files and sharded folders."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import FiboError
from ..files.atomic import atomic
from ..files.text import read_text

Tensors = dict[str, Tensor]
Reader = Callable[[str], Tensors]
SUFFIXES = (".safetensors", ".sft")
CONFIG_KEY = "fibo_config"  # where a single file's metadata keeps its folder's config.json
MAX_JSON, MAX_HEADER = 10_000_000, 100_000_000  # bytes
METADATA = "__metadata__"
# transformers takes a repository's name for an implementation, and would fetch and run it.
REMOTE_KERNEL = re.compile(r'_implementation\w*": (\{[^}]*|"[^"]*)/')


@dataclass
class Stored:
    """One component as it was found. The tensors are mapped from the file, not copied."""

    path: Path
    tensors: Tensors
    config: dict[str, Any]


def read_json(path: Path) -> dict[str, Any]:
    return parse_config(read_text(path, MAX_JSON), path)


def parse_config(text: str, path: Path) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise FiboError(f"{path} is not valid JSON (line {error.lineno}, column {error.colno}).") from None
    if not isinstance(value, dict):
        raise FiboError(f"{path} should hold a JSON object.")
    if REMOTE_KERNEL.search(json.dumps(value)):
        raise FiboError(f"{path} asks for a kernel from the internet. Code that comes with a model is never run.")
    return value


def read_header(path: Path) -> dict[str, Any]:
    """A safetensors file's header. Fails with the reason if the file is not a whole one.

    safetensors' own reader would map the whole file copy-on-write, which Windows charges to the paging file.
    """
    if not path.is_file():
        raise FiboError(f"{path} is missing; a .safetensors file was expected.")
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(9)
        if start.startswith(b"version "):
            raise FiboError(f"{path} is a Git LFS pointer, not the weights.")
        length = int.from_bytes(start[:8], "little")
        if size > 8 and (start[8:] != b"{" or length > MAX_HEADER):
            raise FiboError(f"{path} is not a safetensors file, the only kind of weights that this loads.")
        if size < max(8 + length, 9):
            raise FiboError(f"{path} is cut short: its {size:,} bytes don't hold a whole header. Download it again.")
        text = start[8:] + file.read(max(length - 1, 0))
    try:
        header = json.loads(text)
        ends = [entry["data_offsets"][1] for name, entry in header.items() if name != METADATA]
        expected = 8 + length + max(ends, default=0)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise FiboError(f"{path} is damaged: its header can't be read. Download it again.") from None
    if size != expected:
        fault = "cut short" if size < expected else "damaged"
        raise FiboError(f"{path} is {fault}: it has {size:,} bytes, and {expected:,} were expected. Download it again.")
    return header


def read_metadata(path: Path) -> dict[str, str]:
    return read_header(path).get(METADATA) or {}


def _weight_files(folder: Path) -> list[Path]:
    if index := next(iter(sorted(folder.glob("[!.]*.safetensors.index.json"))), None):
        return [folder / Path(name).name for name in sorted(set(read_json(index).get("weight_map", {}).values()))]
    files = sorted(folder.glob("[!.]*.safetensors"))
    if not files:
        raise FiboError(f"{folder} has no weights; a .safetensors file, or shards with their index, was expected.")
    return [file for file in files if "-of-" in file.name] or [min(files, key=lambda file: len(file.name))]


def whole_files(path: Path) -> list[Path]:
    """A single file, or those of a component's folder. One that is missing or cut short is named."""
    if not path.exists():
        raise FiboError(f"{path} is missing; a .safetensors file or a folder of them was expected.")
    files = _weight_files(path) if path.is_dir() else [path]
    for file in files:
        read_header(file)
    return files


def read_stored(path: Path, reader: Reader = load_file) -> Stored:
    """A single file, or a component's folder with its config.json."""
    tensors: Tensors = {}
    for file in whole_files(path):
        try:
            tensors |= reader(str(file))
        except SafetensorError as error:
            raise FiboError(f"{file} is damaged ({error}). Download it again.") from None
    if path.is_dir():
        return Stored(path, tensors, read_json(path / "config.json"))
    return Stored(path, tensors, parse_config(read_metadata(path).get(CONFIG_KEY, "{}"), path))


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    with atomic(path) as partial:
        try:
            save_file({k: t.detach().contiguous() for k, t in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise FiboError(f"Can't write {path}: {error}") from None


def text_tensor(text: str) -> Tensor:
    """Text as bytes in a tensor, which survives tools that drop metadata."""
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def tensor_text(tensor: Tensor) -> str:
    return tensor.numpy().tobytes().decode()
