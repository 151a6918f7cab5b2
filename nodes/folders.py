"""ComfyUI's folders. A widget's value only ever picks from what is listed here, so it can't lead elsewhere."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TypeVar

import folder_paths

from ..fibo_model.caption.files import SUFFIXES as CAPTION_SUFFIXES
from ..fibo_model.checkpoint.files import SUFFIXES
from ..fibo_model.checkpoint.folder import DEMO, DEMO_FOLDER, DEMO_WRITER, UNFINISHED
from ..fibo_model.checkpoint.locate import ModelFolders
from ..fibo_model.data.listing import Listing
from ..fibo_model.errors import FiboError
from ..fibo_model.files.names import RESERVED

T = TypeVar("T")
NONE = "none"
EXAMPLE_TABLE = Path(__file__).parents[1] / "workflows" / "example-campaign.csv"
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")


def download_folder() -> Path:
    return Path(folder_paths.get_folder_paths("fibo")[0])


def studies_folder() -> Path:
    return Path(folder_paths.get_output_directory()) / "fibo-tabr"


def register_folders() -> None:
    """After any `fibo:` entry of extra_model_paths.yaml. Fully trained models are written to the output folder."""
    for base in (folder_paths.models_dir, folder_paths.get_output_directory()):
        folder_paths.add_model_folder_path("fibo", str(Path(base) / "fibo"))


def _roots_of(kind: str) -> list[Path]:
    registered = kind in folder_paths.folder_names_and_paths  # LLM is not core's own
    return [*map(Path, folder_paths.get_folder_paths(kind))] if registered else [Path(folder_paths.models_dir) / kind]


MODELS = ModelFolders(_roots_of)


def model_folders() -> dict[str, Path]:
    return MODELS.pipelines() | {DEMO: DEMO_FOLDER}


def writers() -> dict[str, Path]:
    return MODELS.language_models() | {DEMO: DEMO_WRITER}


def writer_bases() -> dict[str, Path]:
    """What a writer can be trained from."""
    return MODELS.pipelines() | writers()


def has_model(name: str) -> bool:
    """Whether a model that can be downloaded is whole on this machine. It asks no server."""
    folder = MODELS.find(name)
    return folder is not None and any(folder.glob("*.json")) and not (folder / UNFINISHED).exists()


def helper_models() -> dict[str, Path | None]:
    return {NONE: None, **MODELS.helpers()}


def component_sources(kind: str, component: str) -> dict[str, Path]:
    """Single files in ComfyUI's `kind` folder, then that component of each model folder."""
    names = [name for name in folder_paths.get_filename_list(kind) if name.lower().endswith(SUFFIXES)]
    if component == "transformer":  # core lists no GGUF files
        found = (
            name for root in folder_paths.get_folder_paths(kind) for name in folder_paths.recursive_search(root)[0]
        )
        names += sorted(name for name in found if name.lower().endswith(".gguf"))
    files = {name: Path(path) for name in names if (path := folder_paths.get_full_path(kind, name))}
    return files | {f"{name}/{component}": folder / component for name, folder in model_folders().items()}


def tokenizer_files() -> Iterator[Path]:
    """Where SmolLM3's vocabulary may be. ComfyUI ships Llama 3's tokenizer, which has the same one."""
    import comfy.sd

    for root in folder_paths.get_folder_paths("fibo"):
        yield Path(root) / "tokenizer" / "tokenizer.json"
    for folder in model_folders().values():
        yield folder / "tokenizer" / "tokenizer.json"
    yield Path(comfy.sd.__file__).parent / "text_encoders" / "llama_tokenizer" / "tokenizer.json"


def input_folders() -> dict[str, Path | None]:
    root = Path(folder_paths.get_input_directory())
    linked = [child.name for child in root.glob("*") if child.is_dir()]  # core's listing skips links
    return {NONE: None} | {name: root / name for name in sorted({*folder_paths.get_input_subfolders(), *linked})}


def caption_sources() -> dict[str, Path]:
    """Folders in the input folder, then its caption files and PNGs."""
    root = Path(folder_paths.get_input_directory())
    folders = {f"{name}/": path for name, path in input_folders().items() if path}
    return folders | {file.name: file for file in sorted(root.glob("*")) if file.suffix.lower() in CAPTION_SUFFIXES}


def table_files() -> dict[str, Path | None]:
    """The template's example, then those in the input folder and the folders directly inside it."""
    root = Path(folder_paths.get_input_directory())
    files = [
        file for pattern in ("*", "*/*") for file in sorted(root.glob(pattern)) if file.suffix.lower() in TABLE_SUFFIXES
    ]
    return {NONE: None, EXAMPLE_TABLE.name: EXAMPLE_TABLE} | {file.relative_to(root).as_posix(): file for file in files}


def _with_dates(prefix: str) -> str:
    """Expands %date:yyyy-MM-dd hh.mm.ss% where the browser hasn't: in a linked prefix, or in a request to the API."""
    now = datetime.now()
    parts = {"y": now.year, "M": now.month, "d": now.day, "h": now.hour, "m": now.minute, "s": now.second}

    def number(match: re.Match[str]) -> str:
        text = str(parts[match[0][0]]).zfill(len(match[0]))
        return text[-2:] if match[0] == "yy" else text

    return re.sub(r"%date:([^%]+)%", lambda match: re.sub(r"yyyy|yy|([Mdhms])\1?", number, match[1]), prefix)


def numbered_files(prefix: str, suffix: str, width: int = 0, height: int = 0) -> Iterator[Path]:
    """Unused names in the output folder, as core's save nodes make them. Core refuses a prefix that leads outside."""
    folder, name, first, *_ = folder_paths.get_save_image_path(
        _with_dates(prefix), folder_paths.get_output_directory(), width, height
    )
    paths = (Path(folder) / f"{name.replace('%batch_num%', '0')}_{number:05}_{suffix}" for number in count(first))
    return (path for path in paths if not path.exists())


def named_image(filename: str, subfolder: str, type: str) -> Path:
    """A file as ComfyUI names a result. It is never outside the folder of its type."""
    root = Path(folder_paths.get_directory_by_type(type))
    if not folder_paths.is_within_directory(str(root), str(path := root / subfolder / filename)):
        raise FiboError(f"{filename[:100]!r} is not in ComfyUI's {type} folder.")
    return path


def choose(options: dict[str, T], name: str) -> T:
    """ComfyUI checks a typed value against the list, but not one that arrives over a link."""
    if name not in options:
        raise FiboError(f"{name!r} is not one of {', '.join([*options][:20])}.")
    return options[name]


def output_folder(kind: str, name: str) -> Path:
    name = name.strip()
    if not re.fullmatch(r"\w[\w .+()-]{0,79}(?<![ .])", name) or RESERVED.match(name):
        raise FiboError(f"{name[:100]!r} can't name a folder. Use up to 80 letters, digits, spaces, hyphens and dots.")
    return Path(folder_paths.get_output_directory()) / kind / name


def change_stamp(source: Path | None) -> list[tuple[str, int, int]]:
    """Differs once the file, or any in the folder, has changed, so that a node which reads it runs again."""
    if source is None or not source.exists():
        return []
    files = Listing(source).files.values() if source.is_dir() else [source]  # with those in linked folders
    return [(str(path), path.stat().st_mtime_ns, path.stat().st_size) for path in files]
