"""From a model and a captioned dataset to a writer: each part is trained in turn, and their mean is saved."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ...checkpoint.files import Tensors
from ...checkpoint.locate import INDEX
from ...errors import FiboError
from ...expand.local.chat import ChatWriter
from ...expand.local.loading import unplaced_writer
from ...expand.local.trained import read_card, write_card, write_pairs
from ...expand.local.writer import LocalWriter
from ...expand.messages import DIALECTS
from ...expand.request import Request
from ...files.atomic import unused
from ...sampling.placement import free_bytes, gigabytes, margin, place
from ..caches import fingerprint
from ..dataset import Dataset
from ..examples import Example
from ..loop import Cancelled, Monitor
from ..parallel import barrier, rank_and_world_size
from ..run_folder import RunFolder, remove, run_name
from .config import WriterConfig
from .lessons import answer_text
from .run import Classroom, WriterRun, lora_layers
from .teachers import Teacher

MESSAGES = "trained"
LOGIT_COPIES, LAYER_COPIES = 4, 40  # float32 tensors of each token's logits, and of its width in one layer
PICTURE_TOKENS = 1200


@dataclass(frozen=True)
class Student:
    folder: Path
    name: str  # by which a LoRA finds it again
    device: torch.device
    dtype: torch.dtype


def merged(parts: Sequence[Path], full: bool) -> Tensors:
    """The mean of the parts. That of LoRAs is exact too: their ranks go side by side."""
    loaded = [load_file(part) for part in parts]
    if full:
        return {
            name: sum((each[name] for each in loaded[1:]), weight) / len(parts) for name, weight in loaded[0].items()
        }
    return {
        name: torch.cat([each[name] for each in loaded], 1) / len(parts)
        if name.endswith(".up")
        else torch.cat([each[name] for each in loaded])
        for name in loaded[0]
    }


@torch.no_grad()
def _load_weights(writer: LocalWriter, weights: Tensors) -> None:
    for name, parameter in writer.model.named_parameters():
        parameter.copy_(weights[name])


def save_writer(writer: LocalWriter, weights: Tensors, folder: Path, base: str | None, **card: Any) -> None:
    """`base` names the model that the weights are a LoRA for."""
    if base:
        layers = {name.rpartition(".")[0]: None for name in weights}
        write_pairs(folder, {name: (weights[f"{name}.down"], weights[f"{name}.up"]) for name in layers}, base)
    else:
        assert isinstance(writer, ChatWriter)
        _load_weights(writer, weights)
        writer.model.save_pretrained(folder)
        writer.processor.save_pretrained(folder)
        for file in folder.glob("*.safetensors"):  # which would be for their owner alone
            shutil.copymode(folder / "config.json", file)
    write_card(folder, messages=MESSAGES, base=base, **card)


def _place(writer: LocalWriter, config: WriterConfig, tokens: int) -> None:
    """A LoRA's frozen layers that don't fit are fetched at each use."""
    sizes, layers = writer.config, lora_layers(writer).values()
    count = config.rank * sum(layer.in_features + layer.out_features for layer in layers)
    trained = sum(each.numel() for each in writer.model.parameters()) if config.full else count
    kept = sizes.num_hidden_layers * (1 if config.gradient_checkpointing else LAYER_COPIES) + LAYER_COPIES
    working = 4 * config.batch_size * tokens * (LOGIT_COPIES * sizes.vocab_size + kept * sizes.hidden_size)
    needed = 4 * 5 * trained + working  # with their gradients, the optimizer's two moments and its copy
    if needed + margin() > (free := free_bytes(writer.device)):
        advice = "Turn full off." if config.full else "Lower batch_size or rank, and keep gradient_checkpointing on."
        raise FiboError(
            f"This run needs about {gigabytes(needed + margin())} of VRAM, and {gigabytes(free)} are free. {advice}"
        )
    place(writer.model.parameters(), writer.device, writer.dtype, needed - 4 * trained * config.full)
    if config.gradient_checkpointing:
        model = writer.model if isinstance(writer, ChatWriter) else writer.model.model
        model.gradient_checkpointing_enable({"use_reentrant": False})
        for module in model.modules():  # not the layers inside them, whose dropout would make a run unrepeatable
            module.training = bool(getattr(module, "gradient_checkpointing", False))


def _usable(dataset: Dataset, writer: LocalWriter) -> Dataset:
    def fault_of(example: Example) -> str | None:
        if example.references or not (caption := json.loads(example.caption)).keys() > {"short_description"}:
            return "A writer learns from full JSON captions of single pictures. Inspire can write them."
        try:
            Request("refine", "keep it", caption)
            writer.check_room(writer.count(answer_text(caption)))
        except FiboError as error:
            return str(error)
        return None

    return dataset.without(fault_of)


def _open(student: Student, config: WriterConfig) -> LocalWriter:
    if read_card(student.folder).get("base"):
        raise FiboError(f"{student.name} is a LoRA. Train the model that it is for.")
    if config.full and (student.folder / INDEX).is_file():
        raise FiboError("FIBO's text encoder must stay as it is, so it takes only a LoRA. Turn full off.")
    is_exact = config.full or student.device.type == "cpu"
    writer = unplaced_writer(student.folder, student.device, torch.float32 if is_exact else student.dtype)
    writer.dialect = DIALECTS[MESSAGES]
    return writer


def train_writer(
    student: Student,
    dataset: Dataset,
    config: WriterConfig,
    out: Path,
    monitor: Monitor | None = None,
    teacher: Teacher | None = None,
    before_training: Callable[[], object] = lambda: None,
) -> Path:
    """The writer's folder. The same call resumes. `before_training` is called once the teacher is done."""
    monitor, teacher, (rank, processes) = monitor or Monitor(), teacher or Teacher(), rank_and_world_size()
    writer = _open(student, config)
    groups, dataset = config.task_groups(writer.has_vision), _usable(dataset, writer)
    monitor.checked(dataset)
    dataset.require_usable()
    examples = dataset.split(0)[0]

    def show(done: int, count: int) -> None:
        monitor.preparing("Asking the teacher", done, count)
        if monitor.cancelled():
            raise Cancelled

    for is_first in (True, False):  # the other processes read what the first has been told
        if is_first == (rank == 0):
            teacher.prepare([example.caption for example in examples], out / "lessons", show)
        barrier()
    before_training()
    longest = max(writer.count(example.caption) for example in examples)
    _place(writer, config, longest + max(longest, PICTURE_TOKENS * writer.has_vision))

    data = [(example.picture.digest, example.caption) for example in examples], teacher.identity
    batch, digest = config.batch_size * config.accumulation * processes, hashlib.sha256(json.dumps(data).encode())
    inputs = batch, fingerprint(writer.model, rows=4), digest.hexdigest()
    start = {name: each.detach().to("cpu", copy=True) for name, each in writer.model.named_parameters() if config.full}
    classroom, parts = Classroom(writer, examples, teacher), list[Path]()
    for seed in range(config.seed, config.seed + config.seeds):
        for tasks in groups:
            named = " and ".join(dict.fromkeys(tasks))
            monitor.note(f"Part {len(parts) + 1} of {config.seeds * len(groups)}: {named}, seed {seed}.")
            own = config.model_copy(update={"seed": seed, "seeds": 2, "tasks": " ".join(tasks), "parts": "apart"})
            files = RunFolder(out / "parts", run_name("writer", own, *inputs), ".safetensors")
            if start:
                _load_weights(writer, start)
            parts.append(files.folder / WriterRun(classroom, tasks, own, files, monitor).complete().result)

    name = run_name("writer", config, *inputs)
    if rank == 0 and not _result_of(out, name):
        remove(staged := out / f".{name}.partial-result")
        base = None if config.full else student.name
        save_writer(writer, merged(parts, config.full), staged, base, run=name, settings=config.model_dump())
        staged.rename(unused(out / "writer"))
    barrier()
    return _result_of(out, name) or out


def _result_of(out: Path, run: str) -> Path | None:
    return next((folder for folder in sorted(out.glob("writer*")) if read_card(folder).get("run") == run), None)
