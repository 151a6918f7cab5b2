"""Training in the graph."""

from pathlib import Path
from typing import Any

import comfy.model_management as management
import folder_paths
import torch
from comfy_api.latest import io

from ..fibo_model.checkpoint.lora import read_lora
from ..fibo_model.expand.request import Progress, Request, Writer
from ..fibo_model.files.images import read_image
from ..fibo_model.training.chart import progress_picture
from ..fibo_model.training.config import TrainConfig
from ..fibo_model.training.dataset import Dataset
from ..fibo_model.training.stages import train
from ..fibo_model.training.writers.config import WriterConfig
from ..fibo_model.training.writers.teachers import ModelTeacher
from . import saved_files
from .common import helper_input, schema, status
from .datasets import DatasetType
from .expanders import VlmType
from .folders import NONE, choose, helper_models, output_folder, writer_bases
from .monitor import monitored
from .native.model import load_model
from .native.patcher import with_lora
from .native.pipeline import plain_pipeline
from .native.weights import compute_dtype
from .native.writers import as_writer
from .settings import widgets

MAX_SAMPLES = 16
COMMON_SETTINGS = ("stage", "steps", "size", "learning_rate", "sample_every", "validation", "take")
FIRST_SETTINGS = (
    "stage", "steps", "size", "learning_rate", "rank", "batch_size", "accumulation", "seed", "sample_every",
    "sample_caption", "save_every", "base_8bit", "full", "schedule", "warmup_steps", "optimizer", "weight_decay",
    "clip_norm", "caption_dropout", "timestep_bias", "gradient_checkpointing", "text_cache_gb", "beta", "dynamic_beta",
    "start_size", "repa_weight", "repa_share",
)  # fmt: skip
LATER_SETTINGS = [name for name in TrainConfig.model_fields if name not in FIRST_SETTINGS]


def _loras() -> dict[str, Path | None]:
    paths = {name: folder_paths.get_full_path("loras", name) for name in folder_paths.get_filename_list("loras")}
    return {NONE: None} | {name: Path(path) for name, path in paths.items() if path}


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
                *widgets(TrainConfig, FIRST_SETTINGS, COMMON_SETTINGS),
                helper_input(
                    "repa_model",
                    "pretrain: the DINOv2 model for repa_weight. FIBO Download has dinov2-small.",
                    advanced=True,
                ),
                io.Combo.Input(
                    "continue_from",
                    [*_loras()],
                    default=NONE,
                    optional=True,
                    advanced=True,
                    tooltip="A LoRA to go on training. The result takes its place, and is not used on top of it.",
                ),
                *widgets(TrainConfig, LATER_SETTINGS, COMMON_SETTINGS),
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
        cls,
        model: Any,
        clip: Any,
        vae: Any,
        dataset: Dataset,
        name: str,
        repa_model: str = NONE,
        continue_from: str = NONE,
        **values: Any,
    ) -> io.NodeOutput:
        config, start = TrainConfig.of(values), choose(_loras(), continue_from)
        out, dino = output_folder("loras" if config.trains_lora else "fibo", name), choose(helper_models(), repa_model)
        with monitored(cls.hidden.unique_id) as monitor:
            result = train(plain_pipeline(model, clip, vae), dataset, config, out, monitor, dino, start)
        saved_files.remember(cls, result.path)
        if config.trains_lora:
            trained = with_lora(model, read_lora(result.path))
        else:
            trained = load_model(result.path / "transformer")
        files = [path for paths in result.samples.values() for path in paths if path.exists()]
        samples, record = [*map(read_image, files[-MAX_SAMPLES:])], result.record
        curve = progress_picture(record.losses, len(record.losses), samples[-1] if samples else None, record.validation)
        pictures = [curve, *([read_image(result.grid)] if result.grid and len(files) > 1 else samples)]
        file = result.path.relative_to(out.parent)
        listed = str(file) if config.trains_lora else file.as_posix()
        lines = [f"Saved as {listed}", *result.summary, *["It is in the editor's library."] * bool(result.entry)]
        shown = status(*lines, *monitor.notes, pictures=pictures, report=result.entry and {"entry": result.entry})
        return io.NodeOutput(trained, listed, ui=shown)


class _InInferenceMode:
    """A teacher's weights were loaded in that mode, and the run is outside it."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.name, self.dialect, self.count = writer, writer.name, writer.dialect, writer.count

    @torch.inference_mode()
    def write(self, request: Request, progress: Progress) -> str:
        return self.writer.write(request, progress)


class FiboTrainWriter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboTrainWriter",
            "FIBO Train Writer",
            "Teaches a language model to Generate, Refine and Inspire in the words of your dataset's captions.",
            menu="training",
            inputs=[
                io.Combo.Input(
                    "model", [*writer_bases()], tooltip="A chat model, a VLM, or a FIBO model's text encoder."
                ),
                DatasetType.Input("dataset", tooltip="From FIBO Dataset: pictures with full JSON captions."),
                io.String.Input("name", default="my-writer", tooltip="The run's folder in output/fibo."),
                io.MultiType.Input(
                    "teacher",
                    [VlmType, io.Clip],
                    optional=True,
                    tooltip="A language model that thinks of ideas and instructions. Without one, rules do.",
                ),
                *widgets(WriterConfig, at_first_sight=("steps", "learning_rate", "full")),
            ],
            outputs=[io.Combo.Output("writer", "model", tooltip="Connect this to FIBO VLM Loader's model input.")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return saved_files.losses(cls)

    @classmethod
    def execute(cls, model: str, dataset: Dataset, name: str, teacher: Any = None, **values: Any) -> io.NodeOutput:
        from ..fibo_model.training.writers.recipe import Student, train_writer

        config, out, device = WriterConfig.of(values), output_folder("fibo", name), management.get_torch_device()
        dtype = torch.bfloat16 if compute_dtype(device, torch.bfloat16) == torch.bfloat16 else torch.float32
        student = Student(choose(writer_bases(), model), model, device, dtype)
        asked = teacher and ModelTeacher(_InInferenceMode(as_writer(teacher)))
        unload = torch.inference_mode()(management.unload_all_models)
        unload()
        with monitored(cls.hidden.unique_id) as monitor:
            result = train_writer(student, dataset, config, out, monitor, asked, unload)
        saved_files.remember(cls, result)
        listed = result.relative_to(out.parent).as_posix()
        return io.NodeOutput(
            listed, ui=status(f"Saved as {listed}. Press R to see it in FIBO VLM Loader.", *monitor.notes)
        )


NODES = [FiboTrain, FiboTrainWriter]
