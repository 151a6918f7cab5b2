"""Drawing a batch in groups: all of a group's captions are encoded, then sampled, then decoded, then checked.

So a small card swaps its models a few times for each group and not for each picture, and memory holds one group.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby

from PIL.Image import Image

from ..caption import CaptionData
from ..files.pixels import to_image
from ..regions.painter import Painter
from .folder import BatchFolder
from .jobs import Job

GROUP = 16  # captions. Each of FIBO's takes about 180 MB once it is encoded
MAX_PICTURES = 64  # in a group, which is also how many a crash can cost
Judge = Callable[[Image, CaptionData], list[str]]  # gives the paths that the picture gets wrong


def groups_of(jobs: Sequence[Job], tries: int) -> Iterator[list[Job]]:
    group: list[Job] = []
    for job in jobs:
        if group and (len({each.wire for each in (*group, job)}) > GROUP or len(group) * tries >= MAX_PICTURES):
            yield group
            group = []
        group.append(job)
    if group:
        yield group


@dataclass(frozen=True)
class Runner:
    """With a judge, each job is drawn with `best_of` seeds in a row, and the one with the fewest faults is kept."""

    painter: Painter
    folder: BatchFolder
    judge: Judge | None = None
    best_of: int = 1
    on_progress: Callable[[int, int, str], object] = lambda *_: None  # jobs done and in all, and the one at hand

    def _seeds(self, job: Job) -> list[int]:
        return [(job.seed + offset) % 2**64 for offset in range(self.best_of)]

    def _draw(self, group: list[Job], done: int, total: int) -> list[list[Image]]:
        painter, latents = self.painter, {}
        with painter.reading(job.caption for job in group):
            # A size has its own schedule, whose modulation is computed once.
            for number, job in enumerate(sorted(group, key=lambda job: job.size)):
                self.on_progress(done + number, total, job.name)
                tries = (replace(painter, seed=seed) for seed in self._seeds(job))
                latents[job.name] = [each.draw(painter.blank(*job.size), job.caption, None) for each in tries]
        return [[to_image(painter.decode(latent)) for latent in latents.pop(job.name)] for job in group]

    def _choose(self, job: Job, images: list[Image]) -> tuple[Image, dict[str, object], Image | None]:
        if not self.judge:
            return images[0], {"seed": job.seed}, None
        faults = [self.judge(image, job.caption) for image in images]
        best, *_, worst = sorted([*range(len(images))] * 2, key=lambda index: len(faults[index]))
        loser = images[worst] if len(faults[worst]) > len(faults[best]) else None
        return images[best], {"seed": self._seeds(job)[best], "failed": faults[best]}, loser

    def run(self, jobs: Sequence[Job]) -> int:
        """Draws those that are missing or out of date, and gives their number."""
        todo, done = self.folder.left_to_draw(jobs), 0
        saving: list[Future[None]] = []
        with ThreadPoolExecutor(1) as writer:  # the model goes on while a group's files are written
            for group in groups_of(todo, self.best_of):
                pictures = self._draw(group, done, len(todo))
                while saving:
                    saving.pop().result()
                for job, images in zip(group, pictures):
                    saving.append(writer.submit(self.folder.save, job, *self._choose(job, images)))
                done += len(group)
        for each in saving:
            each.result()
        self.on_progress(len(todo), len(todo), "")
        return len(todo)


def share_of(jobs: Sequence[Job], rank: int, processes: int) -> list[Job]:
    """One process's rows. A row's sizes stay together, since they share its encoded caption."""
    rows = [[*row] for _, row in groupby(jobs, key=lambda job: job.where)]
    return [job for row in rows[rank::processes] for job in row]
