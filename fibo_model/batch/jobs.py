"""One picture to draw, and the checks that a whole batch must pass before any is drawn."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..caption import CaptionData, read_caption, to_wire
from ..errors import FiboError
from ..files.names import check_file_name
from ..sampling.sizes import Size, check_size

MAX_JOBS = 100_000
MAX_FAULTS = 10  # in one message


@dataclass(frozen=True, slots=True)
class Job:
    name: str  # of its file, without .png
    wire: str  # its caption, which is smaller as text
    size: Size
    seed: int
    where: str  # for a message: its line or its file
    label: str = ""  # on the contact sheet, under its name
    cells: dict[str, str] = field(default_factory=dict)  # its row, for the manifest

    @property
    def caption(self) -> CaptionData:
        return read_caption(self.wire)


def read_sizes(text: str) -> list[Size]:
    """Such as `1024x1024, 832 x 1248`."""
    sizes = []
    for part in filter(None, re.split(r"[\s,;|/]+", re.sub(r"\s*[xX×*]\s*", "x", text))):
        if not (match := re.fullmatch(r"(\d{1,5})(?:x(\d{1,5}))?", part)):
            raise FiboError(f"{text[:60]!r} is not a size such as 1024x1024, or a list of them.")
        sizes.append((int(match[1]), int(match[2] or match[1])))
        check_size(*sizes[-1])
    return [*dict.fromkeys(sizes)]


def in_sizes(name: str, caption: CaptionData, sizes: Sequence[Size], **more: Any) -> list[Job]:
    """With several sizes, each goes where the name has {{size}}, or else at its end."""
    if len(sizes) > 1 and "{{size}}" not in name:
        name += "_{{size}}"
    names = [check_file_name(name.replace("{{size}}", f"{width}x{height}"), ".png") for width, height in sizes]
    return [Job(name, to_wire(caption), size, **more) for name, size in zip(names, sizes)]


def checked_jobs(
    rows: Iterable[tuple[str, Callable[[], list[Job]]]], count_tokens: Callable[[str], object]
) -> list[Job]:
    """Each row is its place and a way to make its jobs. Every faulty row is counted, and the first are named."""
    jobs, faults, names = list[Job](), [], dict[str, str]()
    for where, make in rows:
        try:
            made = make()
            count_tokens(made[0].wire)
            for job in made:  # Windows and macOS take names that differ in case or accents for one
                if (other := names.setdefault(unicodedata.normalize("NFC", job.name).casefold(), where)) != where:
                    raise FiboError(f"{job.name}.png is also the name of {other}.")
            jobs += made
        except FiboError as error:
            faults.append(f"{where}: {error}")
        if len(jobs) + len(faults) > MAX_JOBS:
            raise FiboError(f"This batch has more than {MAX_JOBS:,} pictures, which is the limit.")
    if faults:
        more = [f"And {len(faults) - MAX_FAULTS:,} more."] * (len(faults) > MAX_FAULTS)
        raise FiboError("\n".join(["Nothing was drawn.", *faults[:MAX_FAULTS], *more]))
    if not jobs:
        raise FiboError("The batch has no rows.")
    return jobs
