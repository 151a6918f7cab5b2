"""Running one of the image model's stages, from a dataset to its result."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..caption import check_length, with_scores
from ..caption.library import FORMAT as LIBRARY_FORMAT
from ..checkpoint.lora import read_lora
from ..data.folder import listed
from ..errors import FiboError
from ..files.atomic import atomic
from ..files.png import save_png
from ..sampling.pipeline import Pipeline
from .adapters import Pairs, lora_targets, pairs_to_continue
from .config import TrainConfig
from .dataset import Dataset
from .examples import Example
from .image_run import ImageRun
from .loop import Monitor
from .run_folder import RunRecord, unfinished_in
from .samples import sample_grid


@dataclass(frozen=True)
class Result:
    path: Path  # the checkpoint that was taken: a LoRA file, or a model folder
    record: RunRecord
    samples: dict[int, list[Path]]  # by step
    grid: Path | None
    entry: dict[str, object] | None  # for the library

    @property
    def summary(self) -> list[str]:
        record = self.record
        if (step := record.best_step) is None:
            return []
        return [
            f"The validation loss was lowest, at {dict(record.validation)[step]:.4f}, after step {step}: {record.best}"
        ]


def usable_for_stage(dataset: Dataset, pipeline: Pipeline, config: TrainConfig) -> Dataset:
    """The dataset as this stage trains on it. Rows that it can't use become bad rows."""
    if config.stage == "aesthetic":  # picked images are what "very high" should come to mean
        dataset = replace(dataset, examples=[example.with_caption(with_scores) for example in dataset.examples])

    def fault_of(example: Example) -> str | None:
        if config.stage == "dpo" and not example.rejected:
            return "The dpo stage needs a rejected image too (the column rejected_file_name)."
        try:
            for text in (example.caption, *[example.plain_caption] * bool(config.prior_weight)):
                check_length(text, pipeline.tokenizer.count)
        except FiboError as error:
            return str(error)
        return None

    small = [example.where for example in dataset.examples if example.picture.is_small_for(config.size)]
    remarks = [*dataset.remarks, *listed(f"Too small for size {config.size}, and so enlarged", small)]
    return replace(dataset, remarks=remarks).without(fault_of)


def _run_in_format_1(
    pipeline: Pipeline, dataset: Dataset, config: TrainConfig, out: Path, monitor: Monitor, dino: Path | None
) -> ImageRun | None:
    """An unfinished run whose dataset was read otherwise than it is now. It ends on the captions that it began with."""
    waiting = [path for path, version in unfinished_in(out).items() if version == 1]
    earlier = usable_for_stage(Dataset(dataset.in_format_1() if waiting else []), pipeline, config)
    if (
        not earlier.examples
        or (run := ImageRun(pipeline, earlier, config, out, monitor, dino)).files.checkpoint not in waiting
    ):
        return None
    readings = earlier, usable_for_stage(dataset, pipeline, config)
    then, now = ([(e.caption, e.repeats, bool(e.mask)) for e in reading.examples] for reading in readings)
    if then != now:
        monitor.note(
            "This run began in a version that read its dataset differently, and it goes on as it began. To train on "
            "the dataset as it is read now, use another folder or name."
        )
    return run


def _taken(run: ImageRun, record: RunRecord) -> Path:
    step, out = run.config.taken_step(), run.files.folder
    kept = {each: files.weights(each) for files in (run.first_part, run.files) for each in files.sampled_steps()}
    kept |= {record.best_step: out / record.best} if record.best_step else {}
    kept = {each: path for each, path in (kept | {len(record.losses): out / record.result}).items() if path.exists()}
    if (wanted := record.best_step if step is None else step) not in kept:
        raise FiboError(
            f"The run has ended, but has no checkpoint of step {wanted}. It has: {', '.join(map(str, sorted(kept)))}."
        )
    return kept[wanted or 0]


def _result(run: ImageRun, record: RunRecord) -> Result:
    samples, entry, beside = (
        run.samples.files_by_step([run.first_part, run.files]),
        run.library_entry(),
        run.files.folder,
    )
    grid = beside / f"{run.files.name}-samples.png" if samples else None
    if grid and run.rank == 0:
        save_png(sample_grid(samples, record.best_step), grid)
    if entry and run.rank == 0:
        with atomic(beside / f"{run.files.name}-library.json") as file:
            file.write_text(json.dumps({"format": LIBRARY_FORMAT, "presets": [entry]}, indent=1))
    return Result(_taken(run, record), record, samples, grid, entry)


def train(
    pipeline: Pipeline,
    dataset: Dataset,
    config: TrainConfig,
    out: Path,
    monitor: Monitor | None = None,
    dino: Path | None = None,
    continue_from: Path | None = None,
) -> Result:
    """Run a stage to its end, or resume it if `out` holds its checkpoint. `dino` is the DINOv2 folder for REPA."""
    monitor, start = monitor or Monitor(), Pairs()
    config = config.model_copy(update={"size": config.size or pipeline.defaults.size})
    config.check()
    lora_targets(pipeline.transformer, config)
    if pipeline.dtype == torch.float16:
        raise FiboError("Gradients would underflow in float16. Train in bfloat16 or float32.")
    if config.prior_weight and not dataset.settings.trigger.strip():
        raise FiboError("prior_weight keeps the model as it was without the trigger, so the dataset needs a trigger.")
    if continue_from:
        if not config.trains_lora:
            raise FiboError("continue_from is for a LoRA, so it can't be used with full or pretrain.")
        start = pairs_to_continue(read_lora(continue_from), pipeline)
        if (rank := max(len(down) for down, _ in start.values())) > config.rank:
            monitor.note(f"The rank is {rank}, as in {continue_from.name}.")
            config = config.model_copy(update={"rank": rank})
    is_as_released = (
        not (start or dataset.settings.exclude or dataset.settings.alpha_masks) and dataset.settings.subject == "none"
    )
    run = _run_in_format_1(pipeline, dataset, config, out, monitor, dino) if is_as_released else None
    if run is None:
        dataset = usable_for_stage(dataset, pipeline, config)
        monitor.checked(dataset)
        dataset.require_usable()
        run = ImageRun(pipeline, dataset, config, out, monitor, dino, start)
        for line in listed("Held out", [example.where for example in run.held_out]):
            monitor.note(line)
    return _result(run, run.complete())
