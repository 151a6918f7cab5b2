"""The files of a dataset folder."""

import os
import unicodedata
from pathlib import Path

from ..errors import FiboError
from ..files.images import SUFFIXES
from ..files.ownership import is_output_folder

SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name.lower() not in SYSTEM_FILES)


class Listing:
    """Links are followed. `left_out` names what can't hold training images, each with the reason."""

    def __init__(self, path: Path, ignore: Path | None = None) -> None:
        """`ignore` is the folder of the run that reads this one."""
        if not path.is_dir():
            raise FiboError(f"{path} is not a folder; a folder of images and captions was expected.")
        self.path, self.ignore = path.resolve(), ignore and ignore.resolve()
        if self.ignore == self.path:
            raise FiboError(f"A run can't be written into its dataset's folder, {self.path}. Give it one of its own.")
        self.left_out: list[str] = []
        self.files = {self.name(file): file for file in sorted(self._walk())}
        # Windows and macOS ignore case, and macOS spells accents differently, so tables written there do too.
        self.folded = {_folded(name): file for name, file in self.files.items()}
        self.images = [file for file in self.files.values() if file.suffix.lower() in SUFFIXES]

    def _enters(self, folder: Path, visited: set[Path]) -> bool:
        real = folder.resolve()
        if real == self.ignore:
            return False
        if real in visited or real in self.path.parents or (real != folder and real.is_relative_to(self.path)):
            self.left_out.append(f"{self.name(folder)}/ (a link to a folder that is read already)")
            return False
        if is_output_folder(folder):
            self.left_out.append(f"{self.name(folder)}/ (the output of another run)")
            return False
        visited.add(real)
        return True

    def _walk(self) -> list[Path]:
        def unreadable(error: OSError) -> None:
            self.left_out.append(f"{self.name(Path(error.filename))}/ ({error.strerror})")

        files, visited = [], {self.path}
        for parent, folders, names in os.walk(self.path, onerror=unreadable, followlinks=True):
            folders[:] = [name for name in _visible(folders) if self._enters(Path(parent, name), visited)]
            for file in (Path(parent, name) for name in _visible(names)):
                if file.is_file():
                    files.append(file)
                else:
                    self.left_out.append(f"{self.name(file)} (a broken link, or no ordinary file)")
        return files

    def find(self, name: str, inside: Path | None = None) -> Path | None:
        """Only files that were listed in the folder are found, so no name leads out of it."""
        name = name.strip().replace("\\", "/").removeprefix("./")
        if inside and inside != self.path:
            return self.find(f"{self.name(inside)}/{name}") or self.find(name)
        return self.files.get(name) or self.folded.get(_folded(name))

    def name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()
