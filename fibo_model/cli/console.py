"""A run's progress on standard error."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from ..files.ownership import DATASET_SHEET, replaceable_name
from ..files.png import save_png
from ..training.dataset import Dataset
from ..training.loop import Monitor
from ..training.parallel import rank_and_world_size


class Console(Monitor):
    def __init__(self, out: Path) -> None:
        self.out, self.quiet, self.stop = out, rank_and_world_size()[0] > 0, False
        self.bars: dict[str, tqdm] = {}
        self.held_out = ""

    def _advance(self, name: str, done: int, count: int, postfix: str = "") -> None:
        if name not in self.bars:
            interval = 0.2 if sys.stderr.isatty() else 10
            self.bars[name] = tqdm(desc=name, total=count, initial=done, disable=self.quiet, mininterval=interval)
        bar = self.bars[name]
        bar.set_postfix_str(postfix, refresh=False)
        bar.update(done - bar.n)
        if done == count:
            self.bars.pop(name).close()

    def checked(self, dataset: Dataset) -> None:
        if not self.quiet:
            path = replaceable_name(self.out / "dataset.png", DATASET_SHEET)
            save_png(dataset.contact_sheet(), path, **{DATASET_SHEET: True})
            self.note(f"{dataset.report()}\nContact sheet: {path}")

    def note(self, message: str) -> None:
        if not self.quiet:
            tqdm.write(message, sys.stderr)

    def preparing(self, what: str, done: int, count: int) -> None:
        self._advance(what, done, count)

    def validated(self, losses: list[tuple[int, float]]) -> None:
        self.held_out = f", validation {losses[-1][1]:.4f}" if losses else ""

    def stepped(self, losses: list[float], steps: int, seconds_left: float) -> None:
        self._advance("steps", len(losses), steps, f"loss {fmean(losses[-50:]):.4f}{self.held_out}")

    def cancelled(self) -> bool:
        return self.stop


@contextmanager
def console(out: Path) -> Iterator[Console]:
    """While it is open, Ctrl+C and SIGTERM let the run save before it stops. A second Ctrl+C doesn't wait."""
    monitor = Console(out)

    def request_stop(*_: object) -> None:
        monitor.stop = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = {number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield monitor
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for bar in monitor.bars.values():
            bar.close()
