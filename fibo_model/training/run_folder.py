"""A run's files: its checkpoint, samples and result.

A checkpoint is named after everything that decides the result. The same model, data and settings find it and resume;
anything else starts beside it, so no run overwrites another.
"""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..checkpoint.components import build
from ..checkpoint.files import Tensors, read_metadata, write_tensors
from ..checkpoint.lora import lora_tensors
from ..errors import FiboError
from ..files.atomic import unused
from ..networks.transformer import Transformer
from ..sampling.pipeline import Pipeline
from .adapters import lora_pairs
from .config import LoopSettings
from .parallel import barrier, full_tensor, rank_and_world_size

FORMAT, SETTINGS_FORMAT = 2, 1  # of a checkpoint, and of the settings in a LoRA
DIGEST_BYTES = 2**24  # of a result, which may have 17 GB
RECORD_KEY, SETTINGS_KEY = "fibo_run", "fibo_training"
# Settings that don't change the trained weights, so a run resumes whatever they are.
NOT_IN_RUN_NAME = {
    "sample_every", "sample_caption", "save_every", "gradient_checkpointing", "text_cache_gb", "batch_size",
    "accumulation", "take", "auto_fit", "text_disk_gb",
}  # fmt: skip


@dataclass
class RunRecord:
    losses: list[float] = field(default_factory=list)  # one for each step done
    result: str = ""  # its name in the run's folder, once the run has ended
    result_digest: str = ""  # another file may come to have that name. Format 1 has no digest
    validation: list[tuple[int, float]] = field(default_factory=list)  # the held-out loss after so many steps
    best: str = ""  # in the run's folder: the weights with the lowest
    format: int = FORMAT

    @property
    def best_step(self) -> int | None:
        return min(((loss, step) for step, loss in self.validation if step), default=(0, None))[1]


def _digest(result: Path) -> str:
    digest = hashlib.sha256()
    for path in [result] if result.is_file() else sorted(result.glob("transformer/[!.]*.safetensors")):
        with path.open("rb") as file:
            digest.update(file.read(DIGEST_BYTES))
    return digest.hexdigest()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def records_in(folder: Path) -> dict[Path, dict[str, Any]]:
    """Of every run in the folder. A file that is no checkpoint of ours is not this run's concern."""
    records = {}
    for path in sorted(folder.glob("checkpoints/[!.]*.checkpoint")):
        with suppress(FiboError, OSError, KeyError, ValueError):
            records[path] = json.loads(read_metadata(path)[RECORD_KEY])
    return records


def unfinished_in(folder: Path) -> dict[Path, int]:
    """The checkpoints of runs that can be resumed, and the format of each."""
    return {path: record.get("format", 0) for path, record in records_in(folder).items() if not record.get("result")}


def run_name(stage: str, config: LoopSettings, *inputs: Any) -> str:
    """Settings at their defaults are left out, so a later version's new setting doesn't orphan a checkpoint."""
    settings = config.model_dump(exclude=NOT_IN_RUN_NAME, exclude_defaults=True)
    return f"{stage}-{hashlib.sha256(json.dumps([settings, inputs], sort_keys=True).encode()).hexdigest()[:10]}"


class RunFolder:
    def __init__(self, folder: Path, name: str, suffix: str = "") -> None:
        """`suffix` is that of its results, which are folders if they have none."""
        self.folder, self.name, self.suffix = folder, name, suffix
        self.texts = (
            folder / ".encoded-captions"
        )  # shared, so that a run with other settings takes over those of a stopped one
        self.checkpoint = folder / "checkpoints" / f"{name}.checkpoint"

    def sample(self, step: int, number: int = 1) -> Path:
        return self.folder / "samples" / f"{self.name}-{step:06}{f'-{number}' * (number > 1)}.png"

    def sampled_steps(self) -> list[int]:
        stems = (file.stem.removeprefix(f"{self.name}-") for file in self.sample(0).parent.glob(f"{self.name}-*.png"))
        return sorted(int(stem) for stem in stems if stem.isdigit())

    def weights(self, step: int) -> Path:
        """Those of a sample, or the best so far."""
        return self.sample(step).with_suffix(self.suffix)

    def _remove_overtaken(self, record: RunRecord) -> None:
        """Only once a checkpoint says so, since a run that resumes from an earlier one may still need them."""
        for step, _ in record.validation:
            if (path := self.weights(step)) != self.folder / record.best and not (
                self.suffix and self.sample(step).exists()
            ):
                remove(path)

    def load(self) -> tuple[RunRecord, Tensors]:
        if not self.checkpoint.exists():
            return RunRecord(), {}
        values = json.loads(read_metadata(self.checkpoint)[RECORD_KEY])
        if values["format"] > FORMAT:
            raise FiboError(f"{self.checkpoint} was written by a newer version of this pack. Update to resume it.")
        record = RunRecord(**values)
        if record.result and not self._has_result(record):
            return RunRecord(), {}
        return record, load_file(self.checkpoint)

    def save(self, record: RunRecord, state: Tensors) -> None:
        if rank_and_world_size()[0] == 0:
            write_tensors(self.checkpoint, state, {RECORD_KEY: json.dumps(asdict(record))})
            self._remove_overtaken(record)
        barrier()

    def _has_result(self, record: RunRecord) -> bool:
        path = self.folder / record.result
        if not path.exists():
            return False
        if record.result_digest:
            return _digest(path) == record.result_digest
        claims = [file for file, other in records_in(self.folder).items() if other.get("result") == record.result]
        return self.checkpoint == max(claims, key=lambda file: file.stat().st_mtime_ns)

    def staging_path(self) -> Path:
        """Where the result is written. It gets its own name last, so that two runs can't choose the same one."""
        path = self.folder / f".{self.name}.partial-result"
        if rank_and_world_size()[0] == 0:
            remove(path)
        return path

    def finish(self, record: RunRecord, staged: Path, name: str) -> RunRecord:
        if rank_and_world_size()[0] == 0:
            digest = _digest(staged)
            path = staged.rename(unused(self.folder / f"{name}{self.suffix}"))
            record = replace(record, result=path.name, result_digest=digest, format=FORMAT)
            if record.best and (best := self.folder / record.best).exists():
                (shutil.copyfile if self.suffix else shutil.copytree)(best, staged)
                record.best = staged.rename(unused(path.with_stem(f"{path.stem}-best"))).name
            remove(self.texts)
        self.save(record, {})
        return self.load()[0]


def write_lora(path: Path, network: Transformer, dtype: torch.dtype, settings: dict[str, Any]) -> None:
    tensors = {name: tensor.to("cpu", dtype) for name, tensor in lora_tensors(lora_pairs(network)).items()}
    write_tensors(path, tensors, {"format": "pt", SETTINGS_KEY: json.dumps({"format": SETTINGS_FORMAT} | settings)})


def write_model(folder: Path, pipeline: Pipeline, dtype: torch.dtype) -> None:
    """Every process must call this; the first writes."""
    network = pipeline.transformer
    tensors = {name: full_tensor(tensor).to("cpu", dtype) for name, tensor in network.state_dict().items()}
    if rank_and_world_size()[0] == 0:
        replace(pipeline, transformer=build(Transformer, network.config, tensors)).save(folder, torch.float32)
