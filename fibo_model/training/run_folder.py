"""A run's files: its checkpoint, samples and result.

A checkpoint is named after everything that decides the result. The same model, data and settings find it and resume;
anything else starts beside it, so no run overwrites another.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..checkpoint.components import build
from ..checkpoint.files import Tensors, read_metadata, write_tensors
from ..checkpoint.lora import lora_tensors
from ..errors import FiboError
from ..networks.transformer import Transformer
from ..sampling.pipeline import Pipeline
from .adapters import lora_pairs
from .config import TrainConfig
from .parallel import barrier, full_tensor, rank_and_world_size

FORMAT = 1
RECORD_KEY, SETTINGS_KEY = "fibo_run", "fibo_training"
# Settings that don't change the trained weights, so a run resumes whatever they are.
NOT_IN_RUN_NAME = {
    "sample_every", "sample_caption", "save_every", "gradient_checkpointing", "text_cache_gb", "batch_size",
    "accumulation",
}  # fmt: skip


@dataclass
class RunRecord:
    losses: list[float] = field(default_factory=list)  # one for each step done
    result: str = ""  # its name in the run's folder, once the run has ended
    format: int = FORMAT


def run_name(config: TrainConfig, *inputs: Any) -> str:
    """Settings at their defaults are left out, so a later version's new setting doesn't orphan a checkpoint."""
    settings = config.model_dump(exclude=NOT_IN_RUN_NAME, exclude_defaults=True)
    return f"{config.stage}-{hashlib.sha256(json.dumps([settings, inputs], sort_keys=True).encode()).hexdigest()[:10]}"


class RunFolder:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.checkpoint = folder / "checkpoints" / f"{name}.checkpoint"

    def sample(self, step: int) -> Path:
        return self.folder / "samples" / f"{self.name}-{step:06}.png"

    def load(self) -> tuple[RunRecord, Tensors]:
        if not self.checkpoint.exists():
            return RunRecord(), {}
        values = json.loads(read_metadata(self.checkpoint)[RECORD_KEY])
        if values["format"] > FORMAT:
            raise FiboError(f"{self.checkpoint} was written by a newer version of this pack. Update to resume it.")
        record = RunRecord(**values)
        if record.result and not (self.folder / record.result).exists():
            return RunRecord(), {}
        return record, load_file(self.checkpoint)

    def save(self, record: RunRecord, state: Tensors) -> None:
        if rank_and_world_size()[0] == 0:
            write_tensors(self.checkpoint, state, {RECORD_KEY: json.dumps(asdict(record))})
        barrier()

    def others_unfinished(self) -> list[Path]:
        others = (path for path in sorted(self.checkpoint.parent.glob("*.checkpoint")) if path != self.checkpoint)
        return [path for path in others if not json.loads(read_metadata(path)[RECORD_KEY]).get("result")]


def write_lora(path: Path, network: Transformer, dtype: torch.dtype, settings: dict[str, Any]) -> None:
    tensors = {name: tensor.to("cpu", dtype) for name, tensor in lora_tensors(lora_pairs(network)).items()}
    write_tensors(path, tensors, {"format": "pt", SETTINGS_KEY: json.dumps({"format": FORMAT} | settings)})


def write_model(folder: Path, pipeline: Pipeline, dtype: torch.dtype) -> None:
    """Every process must call this; the first writes."""
    network = pipeline.transformer
    tensors = {name: full_tensor(tensor).to("cpu", dtype) for name, tensor in network.state_dict().items()}
    if rank_and_world_size()[0] == 0:
        replace(pipeline, transformer=build(Transformer, network.config, tensors)).save(folder, torch.float32)
