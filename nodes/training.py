"""Training in the graph."""

import time
from contextlib import suppress
from datetime import timedelta
from statistics import fmean
from typing import Any

import comfy.model_management as management
import comfy.utils
import torch
from comfy_api.latest import io
from PIL.Image import Image

from ..fibo_model.checkpoint.lora import read_lora
from ..fibo_model.files.images import read_image
from ..fibo_model.training.chart import progress_picture
from ..fibo_model.training.config import TrainConfig
from ..fibo_model.training.dataset import Dataset
from ..fibo_model.training.loop import Cancelled, Monitor, train
from . import saved_files
from .common import helper_input, schema, show_status, status
from .datasets import DatasetType
from .folders import NONE, choose, helper_models, output_folder
from .native.model import load_model
from .native.patcher import with_lora
from .native.pipeline import plain_pipeline
from .settings import widgets

REDRAW_SECONDS = 1.0
MAX_SAMPLES = 16
COMMON_SETTINGS = ("stage", "steps", "size", "learning_rate", "sample_every", "base_8bit")


class NodeMonitor(Monitor):
    def __init__(self, node_id: str) -> None:
        self.node_id, self.bar, self.last_redraw = node_id, comfy.utils.ProgressBar(1), 0.0
        self.notes: list[str] = []
        self.sample: Image | None = None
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

    def encoded(self, done: int, count: int) -> None:
        if self._redraw_is_due():
            self._show(f"Encoding image {done:,} of {count:,}", done, count)

    def sampled(self, image: Image) -> None:
        self.sample, self.last_redraw = image, 0.0

    def stepped(self, losses: list[float], steps: int, seconds_left: float) -> None:
        if self._redraw_is_due() or len(losses) == steps:
            left = timedelta(seconds=round(seconds_left))
            text = f"Step {len(losses):,} of {steps:,}, loss {fmean(losses[-20:]):.4f}, {left} left"
            self._show(text, len(losses), steps, progress_picture(losses, steps, self.sample))

    def cancelled(self) -> bool:
        return self.interrupted or management.processing_interrupted()


class FiboTrain(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTrain",
            "FIBO Train",
            "Trains a LoRA, or runs aesthetic tuning, DPO or pre-training. Cancel saves; queue again to resume.",
            menu="training",
            inputs=[
                io.Model.Input("model", tooltip="The model to start from, with any LoRAs. It is not changed."),
                io.Clip.Input("clip", tooltip="The text encoder from a FIBO loader."),
                io.Vae.Input("vae", tooltip="The VAE from a FIBO loader."),
                DatasetType.Input("dataset", tooltip="From FIBO Dataset or FIBO Score Dataset."),
                io.String.Input(
                    "name",
                    default="my-fibo",
                    tooltip="The run's folder in output/loras, or output/fibo for a full model.",
                ),
                *widgets(TrainConfig, at_first_sight=COMMON_SETTINGS),
                helper_input(
                    "repa_model",
                    "pretrain: the DINOv2 model for repa_weight. FIBO Download has dinov2-small.",
                    advanced=True,
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="The trained model, for a sampler or the next stage."),
                io.String.Output("file", tooltip="The result's name in LoRA Loader's list, or in FIBO Loader's."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return saved_files.losses(cls)

    @classmethod
    def execute(
        cls, model: Any, clip: Any, vae: Any, dataset: Dataset, name: str, repa_model: str = NONE, **values: Any
    ) -> io.NodeOutput:
        config, monitor = TrainConfig.of(values), NodeMonitor(cls.hidden.unique_id)
        out, dino = output_folder("loras" if config.trains_lora else "fibo", name), choose(helper_models(), repa_model)
        result = None
        with torch.inference_mode(False), suppress(Cancelled):
            result = train(plain_pipeline(model, clip, vae), dataset, config, out, monitor, dino)
        management.soft_empty_cache()
        if result is None:
            show_status(monitor.node_id, "Stopped and saved. Queue it again to resume.", lasting=True)
            management.interrupt_current_processing(False)
            raise management.InterruptProcessingException

        saved_files.remember(cls, result.path)
        if config.trains_lora:
            trained = with_lora(model, read_lora(result.path))
        else:
            trained = load_model(result.path / "transformer")
        samples = [read_image(path) for path in result.samples[-MAX_SAMPLES:]]
        pictures = [progress_picture(result.losses, config.steps, samples[-1] if samples else None), *samples]
        file = result.path.relative_to(out.parent)
        listed = str(file) if config.trains_lora else file.as_posix()
        return io.NodeOutput(trained, listed, ui=status(f"Saved as {listed}", *monitor.notes, pictures=pictures))


NODES = [FiboTrain]
