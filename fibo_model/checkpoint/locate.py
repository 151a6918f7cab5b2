"""Finding models in ComfyUI's folders. The nodes and the command each say where those folders are."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

INDEX, WRITER_CARD = "model_index.json", "fibo_writer.json"
MAX_DEPTH = 3
# ComfyUI's kinds of folder for each kind of model. Other node packs keep language models in LLM.
PIPELINE_KINDS, HELPER_KINDS, LANGUAGE_KINDS = ("fibo", "diffusers"), ("fibo",), ("fibo", "LLM")


def model_name(folder: Path) -> str:
    """A folder's name; in Hugging Face's cache, that of the repository."""
    return (folder.parents[1] if folder.parent.name == "snapshots" else folder).name


def _folders_with(marker: str, root: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    if not (root.is_dir() and os.access(root, os.R_OK)):
        return
    for child in sorted(root.iterdir()):
        if child.is_dir() and not child.name.startswith(".") and child.suffix != ".partial":
            if (child / marker).is_file():
                yield child
            elif depth > 1 and not (child / INDEX).is_file():
                yield from _folders_with(marker, child, depth - 1)


def _is_chat_model(folder: Path) -> bool:
    settings = (folder / "tokenizer_config.json").read_bytes()
    return (folder / "config.json").is_file() and (b"chat_template" in settings or any(folder.glob("chat_template.*")))


@dataclass(frozen=True)
class ModelFolders:
    """Models go by their path below a root, and the first root that has a name wins."""

    roots_of: Callable[[str], Iterable[Path]]  # from a kind of folder, such as `fibo`

    def _roots(self, kinds: Iterable[str]) -> list[Path]:
        return [root for kind in kinds for root in self.roots_of(kind)]

    def _listed(self, marker: str, kinds: Iterable[str]) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for root in self._roots(kinds):
            for folder in _folders_with(marker, root):
                found.setdefault(folder.relative_to(root).as_posix(), folder)
        return found

    def pipelines(self) -> dict[str, Path]:
        """Image models in the published layout."""
        return self._listed(INDEX, PIPELINE_KINDS)

    def helpers(self) -> dict[str, Path]:
        """Folders for transformers, such as DINOv2's."""
        return self._listed("config.json", HELPER_KINDS)

    def language_models(self) -> dict[str, Path]:
        found = self._listed("tokenizer_config.json", LANGUAGE_KINDS)
        chat_models = {name: folder for name, folder in found.items() if _is_chat_model(folder)}
        return chat_models | self._listed(WRITER_CARD, LANGUAGE_KINDS)

    def find(self, name: str, kinds: Iterable[str] = PIPELINE_KINDS + LANGUAGE_KINDS) -> Path | None:
        """For a name that a user has typed. What is there may be unfinished, which its loader will say."""
        return next((root / name for root in self._roots(kinds) if (root / name).exists()), None)
