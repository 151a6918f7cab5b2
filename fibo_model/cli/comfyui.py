"""Where ComfyUI is installed, and where it keeps its models."""

import configparser
import os
import sys
from pathlib import Path

from ..checkpoint.locate import ModelFolders
from ..errors import FiboError
from ..files.text import read_text

MAX_BYTES = 1_000_000


def comfy_cli_workspaces() -> list[Path]:
    """The workspaces in comfy-cli's settings, then its default one."""
    home, settings = Path.home(), configparser.ConfigParser(interpolation=None)
    base = {"win32": "AppData/Local", "darwin": "Library/Application Support"}.get(sys.platform, ".config")
    settings.read(home / base / "comfy-cli" / "config.ini")
    chosen = [settings.defaults().get(key) for key in ("default_workspace", "recent_workspace")]
    documents = home / "Documents" if sys.platform in ("win32", "darwin") else home
    return [*(Path(path) for path in chosen if path), documents / "comfy" / "ComfyUI"]


def _is_comfyui(folder: Path) -> bool:
    return (folder / "comfy").is_dir() and (folder / "main.py").is_file()


def find_comfyui() -> Path | None:
    """COMFYUI_PATH, the installation whose custom_nodes holds this pack, or comfy-cli's workspace."""
    if stated := os.environ.get("COMFYUI_PATH"):
        if not _is_comfyui(Path(stated)):
            raise FiboError(f"COMFYUI_PATH is {stated}, which has no main.py and comfy/.")
        return Path(stated)
    enclosing = [p.parent for p in Path(__file__).parents if p.name == "custom_nodes"]
    return next(filter(_is_comfyui, [*enclosing, *comfy_cli_workspaces()]), None)


def models_folder() -> Path:
    if root := find_comfyui():
        return root / "models"
    raise FiboError("ComfyUI was not found. Set COMFYUI_PATH to its folder, or give --out.")


def _extra_folders(root: Path, kind: str) -> list[Path]:
    """Those in extra_model_paths.yaml, in ComfyUI's order."""
    import yaml

    file, folders = root / "extra_model_paths.yaml", list[Path]()
    if not file.is_file():
        return []
    try:
        for section in filter(None, (yaml.safe_load(read_text(file, MAX_BYTES)) or {}).values()):
            base = root / Path(os.path.expandvars(section.get("base_path", ""))).expanduser()
            for line in filter(None, section.get(kind, "").split("\n")):
                folders.insert(0 if section.get("is_default") else len(folders), base / line)
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise FiboError(f"{file} is not in the form of ComfyUI's example: {' '.join(str(error).split())}") from None
    return folders


def _roots_of(kind: str) -> list[Path]:
    root = find_comfyui()
    return [*_extra_folders(root, kind), root / "models" / kind, root / "output" / kind] if root else []


MODELS = ModelFolders(_roots_of)


def download_folder() -> Path:
    models_folder()  # fails without ComfyUI
    return _roots_of("fibo")[0]


def locate_model(name: str) -> str | Path:
    """A name that is no path here may be that of a model in ComfyUI's folders."""
    return name if name == "demo" or Path(name).exists() else MODELS.find(name) or name


def locate_lora(name: str) -> Path:
    return Path(name) if Path(name).exists() else MODELS.find(name, ["loras"]) or Path(name)


def local_model(name: str) -> Path | None:
    """A folder for transformers: a path, a download, or a repository in Hugging Face's cache. Nothing is fetched."""
    from huggingface_hub import try_to_load_from_cache

    from ..checkpoint.download import SOURCES

    if (folder := Path(locate_model(name))).is_dir():
        return folder.absolute()
    try:
        cached = try_to_load_from_cache(SOURCES[name].repository if name in SOURCES else name, "config.json")
    except ValueError:  # no repository could have this name
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def local_writer(name: str) -> Path | None:
    if name != "demo":
        return local_model(name)
    from ..checkpoint.folder import DEMO_WRITER

    return DEMO_WRITER
