"""What `fibo expand`, `refine` and `inspire` share: finding the back end, and printing its caption."""

import sys
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from ..caption import to_wire
from ..errors import FiboError
from ..expand.endpoints import endpoint_names, find_endpoint, settings_file
from ..expand.operations import write_caption
from ..expand.remote import RemoteWriter
from ..expand.request import Request, Writer
from .comfyui import locate_model


def _folder(name: str) -> Path:
    """Nothing is downloaded."""
    from huggingface_hub import try_to_load_from_cache

    if (folder := Path(locate_model(name))).is_dir():
        return folder.absolute()
    try:
        if isinstance(cached := try_to_load_from_cache(name, "config.json"), str):
            return Path(cached).parent
    except ValueError:
        pass  # no repository could have this name
    if name == "demo":
        raise FiboError("The demo model can't write captions. Use FIBO itself, a VLM or an endpoint.")
    raise FiboError(
        f"--vlm {name} is no folder, no model in ComfyUI's models/fibo or Hugging Face's cache, and no endpoint in "
        f"{settings_file()}."
    )


def open_writer(args: Namespace) -> Writer:
    if not Path(args.vlm).is_absolute() and args.vlm in endpoint_names():
        return RemoteWriter(find_endpoint(args.vlm), args.messages)
    folder = _folder(args.vlm)
    from .loading import load_writer  # an endpoint needs no torch

    return load_writer(folder, args.dtype, args.messages)


def print_caption(args: Namespace, request: Request) -> None:
    writer = open_writer(args)
    with tqdm(desc="writing", unit=" characters", delay=1) as bar:
        written = write_caption(writer, request, lambda text: bar.update(len(text) - bar.n))
    for line in (*written.changes, *(f"note: {remark}" for remark in written.remarks)):
        print(line, file=sys.stderr)
    print(to_wire(written.caption))
