"""The training loop, for every stage and for writers: steps, validation, checkpoints and resuming."""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL.Image import Image

from ..checkpoint.files import Tensors
from ..errors import FiboError
from .config import LoopSettings
from .dataset import Dataset
from .optimizing import Optimization
from .parallel import all_reduce_sum, full_tensor, rank_and_world_size
from .run_folder import RunFolder, RunRecord, unfinished_in
from .trackers import Log, tracked, tracker_kinds


class Cancelled(Exception):
    """The run was stopped on request, after saving."""


class Monitor:
    """Receives a run's progress, for the node or the console. The defaults show nothing."""

    log_with: Sequence[str] | None = None  # accelerate's trackers. None is TensorBoard, if it is installed

    def checked(self, dataset: Dataset) -> None:
        """The dataset as this model and stage see it, before anything is refused."""

    def note(self, message: str) -> None: ...

    def preparing(self, what: str, done: int, count: int) -> None: ...

    def stepped(self, losses: list[float], steps: int, seconds_left: float) -> None: ...

    def validated(self, losses: list[tuple[int, float]]) -> None: ...

    def sampled(self, images: list[Image]) -> None: ...

    def cancelled(self) -> bool:
        return False


class Run(ABC):
    """Under `accelerate launch`, every process calls every method."""

    files: RunFolder
    result_name: str

    def __init__(self, config: LoopSettings, device: torch.device, monitor: Monitor) -> None:
        self.config, self.device, self.monitor = config, device, monitor
        self.rank, self.processes = rank_and_world_size()
        self.total_batch = config.batch_size * config.accumulation * self.processes

    @abstractmethod
    def prepare(self, first_step: int) -> Optimization: ...

    @abstractmethod
    def backward(self, step: int) -> float:
        """Accumulate one step's gradients. Returns its loss."""

    @abstractmethod
    def write(self, path: Path, steps_done: int) -> None:
        """The trained weights, as users load them."""

    def beginning(self) -> tuple[RunRecord, Tensors]:
        """For a run with no checkpoint."""
        return RunRecord(), {}

    def validation_loss(self, steps_done: int) -> float | None:
        """None unless one is due."""
        return None

    def after_step(self, steps_done: int) -> None:  # noqa: B027
        """For samples."""

    def stop_requested(self) -> bool:
        return bool(all_reduce_sum(torch.tensor(float(self.monitor.cancelled()), device=self.device)))

    def progress_of(self, what: str) -> Callable[[int, int], None]:
        """For a preparation. A single process can stop in the middle of one; several stop at their first step."""

        def show(done: int, count: int) -> None:
            self.monitor.preparing(what, done, count)
            if self.processes == 1 and self.monitor.cancelled():
                raise Cancelled

        return show

    def _diverged(self, step: int) -> FiboError:
        kept = f"The last good checkpoint is {self.files.checkpoint}." if self.files.checkpoint.exists() else ""
        return FiboError(
            f"The loss or gradient is not finite at step {step}. Try a lower learning_rate. {kept}".strip()
        )

    def _validate(self, record: RunRecord, log: Log) -> None:
        done = len(record.losses)
        if done not in dict(record.validation) and (loss := self.validation_loss(done)) is not None:
            if not math.isfinite(loss):
                raise self._diverged(done)
            record.validation.append((done, float(f"{loss:.6g}")))
            if record.best_step == done:
                self.write(path := self.files.weights(done), done)
                record.best = path.relative_to(self.files.folder).as_posix()
            log({"validation_loss": loss}, done)
        self.monitor.validated(record.validation)

    def _run_steps(self, trained: Optimization, record: RunRecord, log: Log) -> None:
        config, first = self.config, len(record.losses)
        self._validate(record, log)
        times = deque([time.monotonic()], maxlen=100)
        for step in range(first, config.last_step):
            if self.stop_requested():
                self.files.save(record, trained.state())
                raise Cancelled
            loss, norm = self.backward(step), trained.clip_gradients()
            if not math.isfinite(loss + norm):
                raise self._diverged(step + 1)
            if step > first and step % config.save_every == 0:  # only now are these weights known to be good
                self.files.save(record, trained.state())
            trained.update(step)
            record.losses.append(float(f"{loss:.5g}"))
            log({"loss": loss, "gradient_norm": norm, "learning_rate": config.learning_rate_at(step)}, step + 1)
            self._validate(record, log)
            self.after_step(step + 1)
            times.append(time.monotonic())
            pace = (times[-1] - times[0]) / (len(times) - 1)
            self.monitor.stepped(record.losses, config.last_step, pace * (config.last_step - step - 1))
        if not all(full_tensor(parameter).isfinite().all() for parameter in trained.parameters.values()):
            raise self._diverged(config.last_step)

    def complete(self) -> RunRecord:
        """Run to the end, from the checkpoint if there is one."""
        record, state = self.files.load()
        if record.result:
            self.monitor.note(f"This run has ended before; its result is {record.result}.")
            return record
        kinds = tracker_kinds(self.monitor.log_with)
        if record.losses:
            self.monitor.note(f"Resuming after step {len(record.losses)}.")
        else:
            record, state = self.beginning()
            if others := [path for path in unfinished_in(self.files.folder) if path != self.files.checkpoint]:
                self.monitor.note(
                    f"Starting anew: the unfinished run {others[0].name} had another model, dataset or settings."
                )
        with torch.enable_grad():
            trained = self.prepare(len(record.losses))
            trained.restore(state)
            del state  # Windows can't replace a file that is still mapped
            with tracked(kinds if self.rank == 0 else [], self.files.folder / "logs", self.files.name) as log:
                self._run_steps(trained, record, log)
        self.write(staged := self.files.staging_path(), self.config.last_step)
        return self.files.finish(record, staged, self.result_name)
