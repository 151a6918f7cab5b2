"""The training loop, for every stage."""

import math
import time
from collections import deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from PIL.Image import Image

from ..caption import check_length, read_caption, to_wire, with_scores
from ..devices import GIB, place
from ..errors import FiboError
from ..images import save_png
from ..pipeline import Pipeline, Sampling
from ..storage import unused
from .batches import draw_at, make_batch, passes
from .caches import LatentCache, TextCache, fingerprint
from .config import TrainConfig
from .dataset import Dataset, Example
from .learner import Learner
from .parallel import barrier, total, whole, world
from .run_folder import Record, RunFolder, run_name, write_lora, write_model
from .vram import Needs, require_vram


class Cancelled(Exception):
    """The run was stopped on request, after saving."""


class Monitor:
    """What a front sees of a run. The defaults show nothing."""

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


def suited(dataset: Dataset, pipeline: Pipeline, config: TrainConfig) -> Dataset:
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
        self.rank, self.processes = world()
        self.total_batch = config.batch_size * config.accumulation * self.processes
        self.latents = LatentCache(pipeline, out / "latents")
        self.texts = TextCache(pipeline, int(config.text_cache_gb * GIB))
        field = "edit_instruction" if examples[0].references else "short_description"
        self.sample_caption = with_scores(read_caption(config.sample_caption.strip() or examples[0].caption, field))
        check_length(to_wire(self.sample_caption), pipeline.tokenizer.count)
        models = fingerprint(pipeline.transformer, pipeline.encoder, rows=4), self.latents.vae
        data = [
            (e.picture.digest, e.caption, e.rejected and e.rejected.digest, *(r.digest for r in e.references))
            for e in examples
        ]
        self.files = RunFolder(out, run_name(config, self.total_batch, models, data))

    def stop_requested(self) -> bool:
        return bool(total(torch.tensor(float(self.monitor.cancelled()), device=self.pipeline.device)))

    def encode_images(self, first_step: int) -> None:
        config, last_step = self.config, self.config.steps - 1
        sizes = {config.size_at(step) for step in (*range(first_step, last_step, last_step // 64 + 1), last_step)}
        jobs = {
            (picture.digest, shaped.bucket(size)): picture
            for size in sorted(sizes)
            for example in self.examples
            for picture, shaped in (
                *((each, each) for each in (example.picture, *example.references)),
                (example.rejected if config.stage == "dpo" else None, example.picture),
            )
            if picture
        }
        mine = list(jobs.items())[self.rank :: self.processes]
        for done, ((_, size), picture) in enumerate(mine, 1):
            if self.monitor.cancelled():
                break
            self.latents.fill(picture, size)
            self.monitor.encoded(done, len(mine))
        if self.stop_requested():
            raise Cancelled

    def place_frozen_weights(self, learner: Learner, reserve: int) -> None:
        """Once for the whole run, samples included. Those that every block uses come first."""
        network, pipeline = learner.network, self.pipeline
        by_priority = dict.fromkeys([*network.step_parameters(), *network.parameters(), *pipeline.encoder.parameters()])
        place([weight for weight in by_priority if not weight.requires_grad], pipeline.device, pipeline.dtype, reserve)

    def backward(self, learner: Learner, step: int) -> float:
        """Accumulate one step's gradients. Returns its loss."""
        config, device, first = self.config, self.pipeline.device, step * self.total_batch
        positions = range(first, first + self.total_batch)
        draws = [draw_at(position, self.examples, config.size_at(step), config) for position in positions]
        # FSDP's processes must make equally many passes, and mixed sizes would split theirs differently.
        lockstep = learner.sharded and len({draw.sizes for draw in draws}) > 1
        mine, loss = draws[self.rank :: self.processes], torch.zeros((), device=device)
        for group in passes(mine, 1 if lockstep else config.batch_size):
            batch = make_batch(group, self.latents, self.texts, device, config.stage == "dpo")
            share = learner.losses(batch, step).sum() / len(mine)
            share.backward()
            loss += share.detach()
        return float(total(loss)) / self.processes

    def settings(self, steps_done: int) -> dict[str, object]:
        extras = {"steps_done": steps_done, "total_batch": self.total_batch, "images": len(self.examples)}
        return self.config.model_dump() | extras | {"first_caption": self.examples[0].caption}

    def draw_sample(self, learner: Learner, steps_done: int) -> None:
        size, path = self.config.size, self.files.sample(steps_done)
        references = [picture.fitted(picture.bucket(size)) for picture in self.examples[0].references]
        width, height = references[0].size if references else (size, size)
        sampling = Sampling.of(self.pipeline.defaults, width=width, height=height, seed=self.config.seed)
        image = replace(self.pipeline, transformer=learner.network, places_weights=False).generate(
            self.sample_caption, sampling, references=references
        )
        if self.rank == 0:
            if self.config.trains_lora:
                write_lora(
                    path.with_suffix(".safetensors"), learner.network, self.pipeline.dtype, self.settings(steps_done)
                )
            save_png(image, path, to_wire(self.sample_caption), fibo_settings=asdict(sampling))
            self.monitor.sampled(image)

    def diverged(self, step: int) -> FiboError:
        kept = f"The last good checkpoint is {self.files.checkpoint}." if self.files.checkpoint.exists() else ""
        return FiboError(
            f"The loss or gradient is not finite at step {step}. Try a lower learning_rate. {kept}".strip()
        )

    def run_steps(self, learner: Learner, record: Record) -> None:
        config, first = self.config, len(record.losses)
        times = deque([time.monotonic()], maxlen=100)
        for step in range(first, config.steps):
            if self.stop_requested():
                self.files.save(record, learner.state())
                raise Cancelled
            loss = self.backward(learner, step)
            if not math.isfinite(loss + learner.gather_gradients()):
                raise self.diverged(step + 1)
            if step > first and step % config.save_every == 0:  # only now are these weights known to be good
                self.files.save(record, learner.state())
            learner.update(step)
            record.losses.append(float(f"{loss:.5g}"))
            if config.sample_every and (step + 1) % config.sample_every == 0:
                self.draw_sample(learner, step + 1)
            times.append(time.monotonic())
            pace = (times[-1] - times[0]) / (len(times) - 1)
            self.monitor.stepped(record.losses, config.steps, pace * (config.steps - step - 1))
        if not all(whole(parameter).isfinite().all() for parameter in learner.parameters.values()):
            raise self.diverged(config.steps)

    def write_result(self, learner: Learner, record: Record) -> None:
        config = self.config
        path = unused(self.files.folder / (config.stage + ".safetensors" * config.trains_lora))
        barrier()  # every process has chosen the name before it is taken
        if not config.trains_lora:
            write_model(path, replace(self.pipeline, transformer=learner.network), self.pipeline.dtype)
        elif self.rank == 0:
            write_lora(path, learner.network, self.pipeline.dtype, self.settings(config.steps))
        record.result = path.name
        self.files.save(record, {})

    def complete(self, dino: Path | None) -> Result:
        config, (record, state) = self.config, self.files.load()
        if record.result:
            self.monitor.note(f"This run has ended before; its result is {record.result}.")
        else:
            if record.losses:
                self.monitor.note(f"Resuming after step {len(record.losses)}.")
            elif others := self.files.others_unfinished():
                self.monitor.note(f"Starting anew: {others[0].name} is of another model, dataset or settings.")
            longest = max(self.pipeline.tokenizer.count(example.caption) for example in self.examples)
            needs = Needs(self.pipeline, longest, 1 + max(len(example.references) for example in self.examples))
            require_vram(needs, config, self.pipeline.device)
            self.encode_images(len(record.losses))
            learner = Learner(self.pipeline, config, dino)
            self.place_frozen_weights(learner, needs.working_bytes(config))
            learner.restore(state)
            del state  # Windows can't replace a file that is still mapped
            self.run_steps(learner, record)
            self.write_result(learner, record)
        samples = sorted(self.files.sample(0).parent.glob(f"{self.files.name}-*.png"))
        return Result(self.files.folder / record.result, record.losses, samples)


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
    dataset = suited(dataset, pipeline, config)
    monitor.checked(dataset)
    dataset.require_usable()
    with torch.enable_grad():
        return Run(pipeline, dataset.examples, config, out, monitor).complete(dino)
