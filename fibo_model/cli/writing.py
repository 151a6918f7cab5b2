"""What `fibo expand`, `refine` and `inspire` share: finding the back end, and printing its caption."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..caption import to_wire
from ..caption.library import LIBRARY_FILE, MAX_LIBRARY, Library
from ..errors import FiboError
from ..expand.messages import AUTO
from ..expand.operations import write_caption
from ..expand.remote.endpoints import Endpoint, endpoint_names, find_endpoint, settings_file
from ..expand.remote.writer import RemoteWriter
from ..expand.request import Request, Writer
from ..files.text import read_text
from .caption import text_from
from .comfyui import find_comfyui, local_writer


def writer_source(name: str) -> Endpoint | Path:
    if not Path(name).is_absolute() and name in endpoint_names():
        return find_endpoint(name)
    if folder := local_writer(name):
        return folder
    raise FiboError(
        f"--vlm {name} is no folder, no model in ComfyUI's models/fibo or Hugging Face's cache, and no endpoint in "
        f"{settings_file()}."
    )


def open_writer(name: str, dtype: str | None = None, messages: str = AUTO) -> Writer:
    if isinstance(source := writer_source(name), Endpoint):
        return RemoteWriter(source, messages)
    from .loading import load_writer  # an endpoint needs no torch

    return load_writer(source, dtype, messages)


def read_library(path: Path | None) -> Library:
    """By default, that of ComfyUI's editor."""
    root = None if path else find_comfyui()
    own = root and root / "user" / "default" / LIBRARY_FILE
    path = path or (own if own and own.is_file() else None)
    return Library.read(read_text(path, MAX_LIBRARY), str(path)) if path else Library()


def writing_options(args: Namespace) -> dict[str, Any]:
    guide = text_from(args.style_guide, or_text=True) if args.style_guide else ""
    return {"seed": args.seed, "temperature": args.temperature, "guide": guide, "library": read_library(args.library)}


def print_caption(args: Namespace, request: Request) -> None:
    writer = open_writer(args.vlm, args.dtype, args.messages)
    with tqdm(desc="writing", unit=" characters", delay=1) as bar:
        written = write_caption(writer, request, lambda text: bar.update(len(text) - bar.n))
    for line in (*written.changes, *(f"note: {remark}" for remark in written.remarks)):
        print(line, file=sys.stderr)
    print(to_wire(written.caption))
