"""Fetching a named model from Hugging Face.

huggingface_hub finds the files and the login. The bytes are fetched here, because it starts an interrupted file anew.
"""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from ..errors import FiboError
from ..storage import commit
from .folder import COMPONENTS, INDEX, UNFINISHED, VARIANTS
from .tokenizer import SMOLLM3_REPOSITORY

CHUNK, TIMEOUT, ATTEMPTS = 1 << 20, 60, 3
DATA = ("*.json", "*.safetensors", "*.txt", "*.jinja")  # never code or pickles


@dataclass(frozen=True)
class Source:
    repository: str
    patterns: tuple[str, ...] = DATA


_PIPELINE = (INDEX, *(f"{part}/{kind}" for part in (*COMPONENTS, "tokenizer", "scheduler") for kind in DATA))
SOURCES = {
    **{name: Source(f"briaai/{name}", _PIPELINE) for name in VARIANTS},
    **{name: Source(f"briaai/{name}") for name in ("FIBO-vlm", "FIBO-edit-vlm")},
    "tokenizer": Source(SMOLLM3_REPOSITORY, ("tokenizer.json",)),
    "dinov2-small": Source("facebook/dinov2-small"),
    "aesthetic-predictor": Source("shunk031/aesthetics-predictor-v2-sac-logos-ava1-l14-linearMSE"),
    "PickScore": Source("yuvalkirstain/PickScore_v1"),
    "Qwen3-VL-2B-Instruct": Source("Qwen/Qwen3-VL-2B-Instruct"),
}

Progress = Callable[[int, int], object]  # bytes done and in all; it may raise to stop the download


def _remote_files(source: Source) -> dict[str, Any]:
    import huggingface_hub as hub
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    page = f"https://huggingface.co/{source.repository}"
    try:
        info = hub.model_info(source.repository)
        names = [f.rfilename for f in info.siblings or () if any(fnmatch(f.rfilename, p) for p in source.patterns)]
        inside = [name for name in names if ".." not in name and not PureWindowsPath(name).anchor]
        urls = {name: hub.hf_hub_url(source.repository, name, revision=info.sha) for name in inside}
        files = {name: hub.get_hf_file_metadata(url) for name, url in urls.items()}
    except (GatedRepoError, RepositoryNotFoundError):
        raise FiboError(
            f"{source.repository} is gated. Accept its licence at {page}, log in with `hf auth login` "
            "(or set HF_TOKEN), and try again."
        ) from None
    except Exception as error:  # its HTTP library, and so its errors, differ between versions
        raise FiboError(f"Can't reach {page}: {' '.join(str(error).split())}") from None
    if not files:
        raise FiboError(f"{page} has none of the expected files.")
    return files


def _append(remote: Any, partial: Path, advance: Callable[[int], object]) -> None:
    from huggingface_hub import constants, get_token

    have = partial.stat().st_size
    request = Request(remote.location, headers={"Range": f"bytes={have}-"} if have else {})
    if (token := get_token()) and urlsplit(remote.location).netloc == urlsplit(constants.ENDPOINT).netloc:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urlopen(request, timeout=TIMEOUT) as reply, partial.open("ab" if reply.status == 206 else "wb") as file:
        while chunk := reply.read(CHUNK):
            file.write(chunk)
            advance(file.tell())


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def _partial(target: Path, remote: Any) -> Path:
    """Named after the version, so that parts of two are never joined."""
    return target.with_name(f"{target.name}.{hashlib.sha256(str(remote.etag).encode()).hexdigest()[:8]}.partial")


def _fetch(remote: Any, target: Path, advance: Callable[[int], object]) -> None:
    partial, reason, failures = _partial(target, remote), "the connection closed early", 0
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    while (had := partial.stat().st_size) < remote.size:
        if failures == ATTEMPTS:
            raise FiboError(f"The download of {target.name} stopped: {reason}. Start it again to resume.")
        try:
            _append(remote, partial, advance)
        except (OSError, HTTPException) as error:
            reason = str(error)
        failures = 0 if partial.stat().st_size > had else failures + 1
    if had != remote.size or (len(remote.etag or "") == 64 and _sha256(partial) != remote.etag):
        partial.unlink()
        raise FiboError(f"{target.name} arrived damaged and was discarded. Start the download again.")
    commit(partial, target)


def download(name: str, models: Path, progress: Progress) -> Path:
    """Fetch what `models/name` lacks of that model, and return the folder."""
    if name not in SOURCES:
        raise FiboError(f"There is no model {name!r} to download. Choose from {', '.join(SOURCES)}.")
    folder, files = models / name, _remote_files(SOURCES[name])

    def size(path: Path) -> int:
        return path.stat().st_size if path.exists() else -1

    wanted = {folder / file: remote for file, remote in files.items() if size(folder / file) != remote.size}
    everything = sum(remote.size for remote in files.values())
    done = everything - sum(remote.size for remote in wanted.values())
    if wanted:
        folder.mkdir(parents=True, exist_ok=True)
        needed = sum(remote.size - max(size(_partial(target, remote)), 0) for target, remote in wanted.items())
        if needed > (free := shutil.disk_usage(folder).free):
            raise FiboError(f"{name} needs {needed / 1e9:.1f} GB more in {folder}, which has {free / 1e9:.1f} GB free.")
        (folder / UNFINISHED).touch()

    def advance(count: int) -> None:
        progress(done + count, everything)

    for target, remote in wanted.items():
        _fetch(remote, target, advance)
        done += remote.size
    (folder / UNFINISHED).unlink(missing_ok=True)
    return folder
