"""Fetching a named model from Hugging Face.

huggingface_hub finds the files and the login. The bytes are fetched here, because it starts an interrupted file anew.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from filelock import FileLock, Timeout

from ..errors import FiboError
from ..files.atomic import commit
from ..files.background import in_background
from .folder import COMPONENTS, UNFINISHED
from .locate import INDEX
from .tokenizer import SMOLLM3_REPOSITORY
from .variants import VARIANTS

CHUNK, TIMEOUT, ATTEMPTS = 1 << 20, 60, 3
LONGEST_WAIT = 86_400  # for a mirror, people set HF_HUB_ETAG_TIMEOUT to years, which overflows a socket's wait
DATA = ("*.json", "*.safetensors", "*.txt", "*.jinja")  # never code or pickles


@dataclass(frozen=True)
class Source:
    repository: str
    size: float  # in bytes, roughly. Listing what a workflow lacks must work without the hub
    licence: str = "licence"
    patterns: tuple[str, ...] = DATA

    @property
    def page(self) -> str:
        return f"https://huggingface.co/{self.repository}"


_BRIAS, _APACHE = "non-commercial licence", "Apache licence"
_PIPELINE = (INDEX, *(f"{part}/{kind}" for part in (*COMPONENTS, "tokenizer", "scheduler") for kind in DATA))
SOURCES = {
    **{name: Source(f"briaai/{name}", 25e9, _BRIAS, _PIPELINE) for name in VARIANTS},
    **{name: Source(f"briaai/{name}", 8.9e9, _BRIAS) for name in ("FIBO-vlm", "FIBO-edit-vlm")},
    "tokenizer": Source(SMOLLM3_REPOSITORY, 17e6, _APACHE, ("tokenizer.json",)),
    "dinov2-small": Source("facebook/dinov2-small", 88e6, _APACHE),
    "dinov2-large": Source("facebook/dinov2-large", 1.2e9, _APACHE),
    "aesthetic-predictor": Source("shunk031/aesthetics-predictor-v2-sac-logos-ava1-l14-linearMSE", 1.2e9),
    "PickScore": Source("yuvalkirstain/PickScore_v1", 3.9e9),
    "Qwen3-VL-2B-Instruct": Source("Qwen/Qwen3-VL-2B-Instruct", 4.3e9, _APACHE),
}
TOKENS_PAGE = "https://huggingface.co/settings/tokens"

Progress = Callable[[int, int], object]  # bytes done and in all; it may raise to stop the download


@dataclass(frozen=True)
class RemoteFile:
    url: str  # on the hub, at one commit
    size: int
    etag: str


def _metadata(url: str) -> Any:
    from huggingface_hub import constants, get_hf_file_metadata

    return get_hf_file_metadata(url, timeout=min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT))


def _remote_file(url: str) -> RemoteFile:
    found = _metadata(url)
    return RemoteFile(url, found.size or 0, found.etag or "")


def _at_the_gate(source: Source, status: int) -> str:
    if status == HTTPStatus.FORBIDDEN:
        return (
            f"You are logged in, but have no access to {source.repository} yet. Accept its licence at {source.page}. "
            "If you have, Bria has still to approve it, or your token may not read gated models."
        )
    return (
        f"{source.repository} is gated. Accept its licence at {source.page}; some models then need Bria's approval. "
        f"Make a read token at {TOKENS_PAGE}, give it to `hf auth login` (or set HF_TOKEN), and try again."
    )


def _remote_files(source: Source) -> dict[str, RemoteFile]:
    import huggingface_hub as hub
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        info = hub.model_info(source.repository)
        names = [f.rfilename for f in info.siblings or () if any(fnmatch(f.rfilename, p) for p in source.patterns)]
        inside = [name for name in names if ".." not in name and not PureWindowsPath(name).anchor]
        urls = {name: hub.hf_hub_url(source.repository, name, revision=info.sha) for name in inside}
        files = {name: _remote_file(url) for name, url in urls.items()}
    except (GatedRepoError, RepositoryNotFoundError) as error:
        raise FiboError(_at_the_gate(source, error.response.status_code)) from None
    except Exception as error:  # its HTTP library, and so its errors, differ between versions
        raise FiboError(f"Can't reach {source.page}: {' '.join(str(error).split())}") from None
    if not files:
        raise FiboError(f"{source.page} has none of the expected files.")
    return files


def _chunks(remote: RemoteFile, start: int) -> Iterator[tuple[int, bytes]]:
    """Each with its place in the file. Asking the hub anew gives a newly signed address on its file server."""
    from huggingface_hub import constants, get_token

    try:
        location = _metadata(remote.url).location
    except Exception as error:  # its HTTP library, and so its errors, differ between versions
        raise ConnectionError(" ".join(str(error).split())) from None
    request = Request(location, headers={"Range": f"bytes={start}-"} if start else {})
    if (token := get_token()) and urlsplit(location).netloc == urlsplit(constants.ENDPOINT).netloc:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urlopen(request, timeout=TIMEOUT) as reply:
        offset = start if reply.status == HTTPStatus.PARTIAL_CONTENT else 0
        while chunk := reply.read(CHUNK):
            yield offset, chunk
            offset += len(chunk)


def _append(remote: RemoteFile, partial: Path, advance: Callable[[int], object]) -> None:
    with partial.open("rb+") as file:
        chunks = _chunks(remote, start=file.seek(0, os.SEEK_END))
        while piece := in_background(lambda: next(chunks, None), waiting=lambda: advance(file.tell())):
            offset, chunk = piece
            file.seek(offset)
            file.write(chunk)
            advance(file.tell())


def _sha256(path: Path, waiting: Callable[[], object]) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
            waiting()
    return digest.hexdigest()


def _partial(target: Path, remote: RemoteFile) -> Path:
    """Named after the version, so that parts of two are never joined."""
    return target.with_name(f"{target.name}.{hashlib.sha256(remote.etag.encode()).hexdigest()[:8]}.partial")


def _fetch(remote: RemoteFile, target: Path, advance: Callable[[int], object]) -> None:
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
    if had != remote.size or (len(remote.etag) == 64 and _sha256(partial, lambda: advance(had)) != remote.etag):
        partial.unlink()
        raise FiboError(f"{target.name} arrived damaged and was discarded. Start the download again.")
    commit(partial, target)


def download(name: str, models: Path, progress: Progress) -> Path:
    """Fetch what `models/name` lacks of that model, and return the folder."""
    if name not in SOURCES:
        raise FiboError(f"There is no model {name!r} to download. Choose from {', '.join(SOURCES)}.")
    folder = models / name
    files = in_background(lambda: _remote_files(SOURCES[name]), waiting=lambda: progress(0, 0))

    def size(path: Path) -> int:
        return path.stat().st_size if path.exists() else -1

    wanted = {folder / file: remote for file, remote in files.items() if size(folder / file) != remote.size}
    if taken := next((target for target in wanted if target.exists()), None):  # ours get their names only when whole
        raise FiboError(f"{taken} exists, and is not the published file. Move or delete it, then download again.")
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

    lock = folder / f"{UNFINISHED}.lock"  # two downloads would append to the same partial files
    try:
        with FileLock(lock, timeout=0) if wanted else nullcontext():
            for target, remote in wanted.items():
                _fetch(remote, target, advance)
                done += remote.size
    except Timeout:
        raise FiboError(f"{name} is being downloaded into {folder} by another process.") from None
    lock.unlink(missing_ok=True)
    (folder / UNFINISHED).unlink(missing_ok=True)
    return folder
