"""The training loop, for every stage."""

import math
import time
from collections import deque
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

import torch
from PIL.Image import Image

from ..caption import check_length, read_caption, to_wire, with_scores
from ..data.pictures import Picture
from ..errors import FiboError, naming
from ..files.png import save_png
from ..sampling.pipeline import Pipeline, Sampling
from ..sampling.placement import GIB, place
from ..sampling.sizes import Size
from .batches import make_batch, micro_batches, sample_at
from .caches import LatentCache, TextCache, fingerprint
from .config import TrainConfig
from .dataset import Dataset
from .examples import Example
from .parallel import all_reduce_sum, full_tensor, rank_and_world_size
from .run_folder import RunFolder, RunRecord, run_name, unfinished_in, write_lora, write_model
from .trainer import Trainer
from .vram import VramEstimate, require_vram


class Cancelled(Exception):
    """The run was stopped on request, after saving."""


class Monitor:
    """Receives a run's progress, for the node or the console. The defaults show nothing."""

    def checked(self, dataset: Dataset) -> None:
        """The dataset as this model and stage see it, before anything is refused."""

    def note(self, message: str) -> None: ...

    def encoded(self, done: int, count: int) -> None: ...

    def stepped(self, losses: list[float], steps: int, seconds_left: float) -> None: ...

    def sampled(self, image: Image) -> None: ...

    def cancelled(self) -> bool:
        return False


@dataclass(frozen=True)
class Result:
    path: Path  # a LoRA file, or a model folder
    losses: list[float]
    samples: list[Path]


def usable_for_stage(dataset: Dataset, pipeline: Pipeline, config: TrainConfig) -> Dataset:
    """The dataset as this stage trains on it. Rows that it can't use become bad rows."""
    if config.stage == "aesthetic":  # picked images are what "very high" should come to mean
        dataset = replace(dataset, examples=[example.with_caption(with_scores) for example in dataset.examples])

    def fault_of(example: Example) -> str | None:
        if config.stage == "dpo" and not example.rejected:
            return "The dpo stage needs a rejected image too (the column rejected_file_name)."
        try:
            check_length(example.caption, pipeline.tokenizer.count)
        except FiboError as error:
            return str(error)
        return None

    return dataset.without(fault_of)


class Run:
    def __init__(self, pipeline: Pipeline, examples: list[Example], config: TrainConfig, out: Path, monitor: Monitor):
        self.pipeline, self.examples, self.config, self.monitor = pipeline, examples, config, monitor
        self.rank, self.processes = rank_and_world_size()
        self.total_batch = config.batch_size * config.accumulation * self.processes
        self.latents = LatentCache(pipeline, out / "latents")
        self.texts = TextCache(pipeline, int(config.text_cache_gb * GIB))
        field = "edit_instruction" if examples[0].references else "short_description"
        with naming("sample_caption"):
            self.sample_caption = with_scores(read_caption(config.sample_caption.strip() or examples[0].caption, field))
            check_length(to_wire(self.sample_caption), pipeline.tokenizer.count)
        models = fingerprint(pipeline.transformer, pipeline.encoder, rows=4), self.latents.vae
        data = [
            (e.picture.digest, e.caption, e.rejected and e.rejected.digest, *(r.digest for r in e.references))
            for e in examples
        ]
        self.files = RunFolder(out, run_name(config, self.total_batch, models, data))

    def stop_requested(self) -> bool:
        return bool(all_reduce_sum(torch.tensor(float(self.monitor.cancelled()), device=self.pipeline.device)))

    def encode_images(self, first_step: int) -> None:
        config, last_step = self.config, self.config.steps - 1
        sizes = {config.size_at(step) for step in (*range(first_step, last_step, last_step // 64 + 1), last_step)}
        jobs: dict[tuple[str, Size], Picture] = {}
        for size, example in product(sorted(sizes), self.examples):
            for picture in (example.picture, *example.references):
                jobs[picture.digest, picture.bucket(size)] = picture
            if example.rejected and config.stage == "dpo":  # in the shape of the image that it lost to
                jobs[example.rejected.digest, example.picture.bucket(size)] = example.rejected
        mine = list(jobs.items())[self.rank :: self.processes]
        for done, ((_, bucket), picture) in enumerate(mine, 1):
            if self.monitor.cancelled():
                break
            self.latents.fill(picture, bucket)
            self.monitor.encoded(done, len(mine))
        if self.stop_requested():
            raise Cancelled

    def place_frozen_weights(self, trainer: Trainer, reserve: int) -> None:
        """Once for the whole run, samples included. Those that every block uses come first."""
        network, pipeline = trainer.network, self.pipeline
        by_priority = dict.fromkeys([*network.step_parameters(), *network.parameters(), *pipeline.encoder.parameters()])
        place([weight for weight in by_priority if not weight.requires_grad], pipeline.device, pipeline.dtype, reserve)

    def backward(self, trainer: Trainer, step: int) -> float:
        """Accumulate one step's gradients. Returns its loss."""
        config, device, first = self.config, self.pipeline.device, step * self.total_batch
        positions = range(first, first + self.total_batch)
        samples = [sample_at(position, self.examples, config.size_at(step), config) for position in positions]
        # FSDP's processes must make equally many passes, and mixed sizes would split theirs differently.
        lockstep = trainer.sharded and len({sample.sizes for sample in samples}) > 1
        mine, loss = samples[self.rank :: self.processes], torch.zeros((), device=device)
        for group in micro_batches(mine, 1 if lockstep else config.batch_size):
            batch = make_batch(group, self.latents, self.texts, device, pairs=config.stage == "dpo")
            share = trainer.losses(batch, step).sum() / len(mine)
            share.backward()
            loss += share.detach()
        return float(all_reduce_sum(loss)) / self.processes

    def settings(self, steps_done: int) -> dict[str, object]:
        extras = {"steps_done": steps_done, "total_batch": self.total_batch, "images": len(self.examples)}
        return self.config.model_dump() | extras | {"first_caption": self.examples[0].caption}

    def draw_sample(self, trainer: Trainer, steps_done: int) -> None:
        size, path = self.config.size, self.files.sample(steps_done)
        references = [picture.fitted(picture.bucket(size)) for picture in self.examples[0].references]
        width, height = references[0].size if references else (size, size)
        sampling = Sampling.of(self.pipeline.defaults, width=width, height=height, seed=self.config.seed)
        image = replace(self.pipeline, transformer=trainer.network, places_weights=False).generate(
            self.sample_caption, sampling, references=references
        )
        if self.rank == 0:
            if self.config.trains_lora:
                write_lora(
                    path.with_suffix(".safetensors"), trainer.network, self.pipeline.dtype, self.settings(steps_done)
                )
            save_png(image, path, to_wire(self.sample_caption), fibo_settings=asdict(sampling))
            self.monitor.sampled(image)

    def diverged(self, step: int) -> FiboError:
        kept = f"The last good checkpoint is {self.files.checkpoint}." if self.files.checkpoint.exists() else ""
        return FiboError(
            f"The loss or gradient is not finite at step {step}. Try a lower learning_rate. {kept}".strip()
        )

    def run_steps(self, trainer: Trainer, record: RunRecord) -> None:
        config, first = self.config, len(record.losses)
        times = deque([time.monotonic()], maxlen=100)
        for step in range(first, config.steps):
            if self.stop_requested():
                self.files.save(record, trainer.state())
                raise Cancelled
            loss = self.backward(trainer, step)
            if not math.isfinite(loss + trainer.clip_gradients()):
                raise self.diverged(step + 1)
            if step > first and step % config.save_every == 0:  # only now are these weights known to be good
                self.files.save(record, trainer.state())
            trainer.update(step)
            record.losses.append(float(f"{loss:.5g}"))
            if config.sample_every and (step + 1) % config.sample_every == 0:
                self.draw_sample(trainer, step + 1)
            times.append(time.monotonic())
            pace = (times[-1] - times[0]) / (len(times) - 1)
            self.monitor.stepped(record.losses, config.steps, pace * (config.steps - step - 1))
        if not all(full_tensor(parameter).isfinite().all() for parameter in trainer.parameters.values()):
            raise self.diverged(config.steps)

    def write_result(self, trainer: Trainer, record: RunRecord) -> RunRecord:
        config, staged = self.config, self.files.staging_path()
        if not config.trains_lora:
            write_model(staged, replace(self.pipeline, transformer=trainer.network), self.pipeline.dtype)
        elif self.rank == 0:
            write_lora(staged, trainer.network, self.pipeline.dtype, self.settings(config.steps))
        return self.files.finish(record, staged, config.stage + (".safetensors" if config.trains_lora else ""))

    def complete(self, dino: Path | None) -> Result:
        config, (record, state) = self.config, self.files.load()
        if record.result:
            self.monitor.note(f"This run has ended before; its result is {record.result}.")
        else:
            if record.losses:
                self.monitor.note(f"Resuming after step {len(record.losses)}.")
            elif others := [*unfinished_in(self.files.folder)]:
                self.monitor.note(
                    f"Starting anew: the unfinished run {others[0].name} had another model, dataset or settings."
                )
            longest = max(self.pipeline.tokenizer.count(example.caption) for example in self.examples)
            references = max(len(example.references) for example in self.examples)
            estimate = VramEstimate(self.pipeline, text_tokens=longest, images=1 + references)
            require_vram(estimate, config, self.pipeline.device)
            self.encode_images(len(record.losses))
            trainer = Trainer(self.pipeline, config, dino)
            self.place_frozen_weights(trainer, estimate.working_bytes(config))
            trainer.restore(state)
            del state  # Windows can't replace a file that is still mapped
            self.run_steps(trainer, record)
            record = self.write_result(trainer, record)
        samples = sorted(self.files.sample(0).parent.glob(f"{self.files.name}-*.png"))
        return Result(self.files.folder / record.result, record.losses, samples)


def _run_in_format_1(
    pipeline: Pipeline, dataset: Dataset, config: TrainConfig, out: Path, monitor: Monitor
) -> Run | None:
    """An unfinished run whose dataset was read otherwise than it is now. It ends on the captions that it began with."""
    waiting = [path for path, version in unfinished_in(out).items() if version == 1]
    examples = usable_for_stage(Dataset(dataset.in_format_1()), pipeline, config).examples if waiting else []
    if not examples or (run := Run(pipeline, examples, config, out, monitor)).files.checkpoint not in waiting:
        return None
    if [each.caption for each in examples] != [e.caption for e in usable_for_stage(dataset, pipeline, config).examples]:
        monitor.note(
            "This run began in a version that read its dataset differently, and it goes on as it began. To train on "
            "the dataset as it is read now, use another folder or name."
        )
    return run


def train(
    pipeline: Pipeline,
    dataset: Dataset,
    config: TrainConfig,
    out: Path,
    monitor: Monitor | None = None,
    dino: Path | None = None,
) -> Result:
    """Run a stage to its end, or resume it if `out` holds its checkpoint. `dino` is the DINOv2 folder for REPA."""
    monitor = monitor or Monitor()
    config = config.model_copy(update={"size": config.size or pipeline.defaults.size})
    config.check()
    if pipeline.dtype == torch.float16:
        raise FiboError("Gradients would underflow in float16. Train in bfloat16 or float32.")
    run = _run_in_format_1(pipeline, dataset, config, out, monitor)
    if run is None:
        dataset = usable_for_stage(dataset, pipeline, config)
        monitor.checked(dataset)
        dataset.require_usable()
        run = Run(pipeline, dataset.examples, config, out, monitor)
    with torch.enable_grad():
        return run.complete(dino)
