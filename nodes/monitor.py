"""A training run's progress on its node."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from statistics import fmean

import comfy.model_management as management
import comfy.utils
import torch
from PIL.Image import Image

from ..fibo_model.training.chart import progress_picture
from ..fibo_model.training.dataset import Dataset
from ..fibo_model.training.loop import Cancelled, Monitor
from .common import show_status

REDRAW_SECONDS = 1.0


class NodeMonitor(Monitor):
    def __init__(self, node_id: str) -> None:
        self.node_id, self.bar, self.last_redraw = node_id, comfy.utils.ProgressBar(1), 0.0
        self.notes: list[str] = []
        self.sample: Image | None = None
        self.validation: list[tuple[int, float]] = []
        self.interrupted = False

    def _show(self, text: str, done: int, count: int, picture: Image | None = None) -> None:
        show_status(self.node_id, "\n".join([text, *self.notes]), picture)
        self.last_redraw = time.monotonic()
        try:
            self.bar.update_absolute(done, count)
        except management.InterruptProcessingException:  # the progress bar notices a cancel; the run must save first
            self.interrupted = True

    def _redraw_is_due(self) -> bool:
        return time.monotonic() - self.last_redraw > REDRAW_SECONDS

    def checked(self, dataset: Dataset) -> None:
        if dataset.bad_rows:
            self.note(dataset.report())

    def note(self, message: str) -> None:
        self.notes.append(message)
        show_status(self.node_id, "\n".join(self.notes))

    def preparing(self, what: str, done: int, count: int) -> None:
        if self._redraw_is_due():
            self._show(f"{what}: {done:,} of {count:,}", done, count)

    def sampled(self, images: list[Image]) -> None:
        self.sample, self.last_redraw = images[0], 0.0

    def validated(self, losses: list[tuple[int, float]]) -> None:
        self.validation = losses

    def stepped(self, losses: list[float], steps: int, seconds_left: float) -> None:
        if self._redraw_is_due() or len(losses) == steps:
            left = timedelta(seconds=round(seconds_left))
            text = f"Step {len(losses):,} of {steps:,}, loss {fmean(losses[-20:]):.4f}, {left} left"
            self._show(text, len(losses), steps, progress_picture(losses, steps, self.sample, self.validation))

    def cancelled(self) -> bool:
        return self.interrupted or management.processing_interrupted()


@contextmanager
def monitored(node_id: str) -> Iterator[NodeMonitor]:
    """Outside inference mode. A run that is cancelled has saved by the time that ComfyUI hears of it."""
    try:
        with torch.inference_mode(False):
            yield NodeMonitor(node_id)
        return
    except Cancelled:
        pass  # leave the handler first: the exception holds the weights
    finally:
        management.soft_empty_cache()
    show_status(node_id, "Stopped and saved. Queue it again to resume.", lasting=True)
    management.interrupt_current_processing(False)
    raise management.InterruptProcessingException
