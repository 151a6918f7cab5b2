"""The paper's blind vote: its images, the secret order of their sides, and the votes so far."""

import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from PIL import Image, ImageOps
from pydantic import BaseModel, ValidationError

from ..errors import FiboError
from ..files.atomic import atomic
from ..files.png import save_png
from .rates import Rate, Verdict, rates

FORMAT = 2  # format 1 is the same without `has_originals` and `captions`
SHOWN = 1024  # pixels on an image's longer side, at most
Choice = Literal["left", "right", "draw"]


class StudyRecord(BaseModel):
    format: int = FORMAT
    names: list[str]
    order: list[tuple[int, bool]]  # for each question: the original's number, and whether set B is on the left
    votes: list[Verdict] = []  # for the first questions
    has_originals: bool = True  # without them, the question is which image one prefers
    captions: list[str] = []  # shown in their place


class Study:
    """A folder named after its images, so the same comparison finds its votes again."""

    def __init__(self, root: Path, name: str) -> None:
        self.name, self.file = name, root / name / "study.json"
        if not re.fullmatch(r"[0-9a-f]{16}", name) or not self.file.is_file():
            raise FiboError("There is no such vote. Run FIBO TaBR, and open the vote from its node.")
        try:
            self.record = StudyRecord.model_validate_json(self.file.read_bytes())
        except ValidationError:
            raise FiboError(f"The study.json of vote {name} is damaged, or from a newer version of the pack.") from None
        if self.record.format > FORMAT:
            raise FiboError("This vote was saved by a newer version of ComfyUI-FIBO. Update the pack to open it.")

    @classmethod
    def of(
        cls, root: Path, rows: Sequence[Sequence[Image.Image]], names: Sequence[str], captions: Sequence[str] = ()
    ) -> "Study":
        """Each row is an original and its two reconstructions, or just two images."""
        digest, kinds = hashlib.sha256(), ("original", "a", "b")[-len(rows[0]) :]
        for image in (image for row in rows for image in row):
            digest.update(str(image.size).encode() + image.tobytes())
        folder = root / digest.hexdigest()[:16]
        if not (folder / "study.json").exists():
            for number, row in enumerate(rows):
                # One size for all three, or a model's resolution would give it away.
                longest = min(SHOWN, *(max(image.size) for image in row[-2:]))
                size = ImageOps.contain(row[0], (longest, longest)).size
                for kind, image in zip(kinds, row):
                    save_png(ImageOps.fit(image, size, Image.Resampling.LANCZOS), folder / f"{number}-{kind}.png")
            rng, count = secrets.SystemRandom(), len(rows)
            sides = rng.sample([True, False] * -(-count // 2), count)  # as evenly as the count allows
            order = [*zip(rng.sample(range(count), count), sides)]
            _save(folder / "study.json", StudyRecord(names=[*names], order=order, has_originals=len(kinds) == 3))
        study = cls(root, folder.name)
        if (study.record.names, study.record.captions) != ([*names], [*captions]):
            study.record.names, study.record.captions = [*names], [*captions]
            _save(study.file, study.record)
        return study

    def _kind(self, question: int, side: str) -> Verdict:
        return "b" if (side == "left") == self.record.order[question][1] else "a"

    def image(self, question: int, side: str) -> bytes:
        sides = ("left", "right", "original")[: 2 + self.record.has_originals]
        if not 0 <= question < len(self.record.order) or side not in sides:
            raise FiboError("The vote has no such image.")
        kind = side if side == "original" else self._kind(question, side)
        return self.file.with_name(f"{self.record.order[question][0]}-{kind}.png").read_bytes()

    @property
    def caption(self) -> str:
        """Of the open question, if it has one."""
        record = self.record
        return (
            record.captions[record.order[len(record.votes)][0]]
            if record.captions and len(record.votes) < len(record.order)
            else ""
        )

    def vote(self, question: int, choice: Choice | None) -> None:
        """None takes that vote back. One for another question than the open one, as from a second tab, is ignored."""
        votes = self.record.votes
        if choice is None and 0 <= question == len(votes) - 1:
            votes.pop()
        elif choice and question == len(votes) < len(self.record.order):
            votes.append(choice if choice == "draw" else self._kind(question, choice))
        _save(self.file, self.record)

    @property
    def rates(self) -> list[Rate]:
        return rates(self.record.votes, self.record.names)

    def summary(self) -> list[str]:
        cast = f"Blind vote: {len(self.record.votes)} of {len(self.record.order)} cast"
        return [cast, *(f"  {rate}" for rate in self.rates)]


def _save(file: Path, record: StudyRecord) -> None:
    with atomic(file) as partial:
        partial.write_text(json.dumps(record.model_dump() | {"format": FORMAT}), encoding="ascii")
