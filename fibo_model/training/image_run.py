"""A run of the image model: what it computes ahead, and one step."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch

from ..checkpoint.components import transformer_weights
from ..checkpoint.files import Tensors, read_stored
from ..checkpoint.lora import read_lora
from ..data.pictures import Picture
from ..errors import FiboError
from ..networks.vae import SCALE
from ..sampling.pipeline import Pipeline
from ..sampling.placement import GIB, place
from ..sampling.sizes import Size
from .adapters import Pairs, lora_off, pairs_to_continue
from .batches import Batch, TrainingSample, make_batch, micro_batches, sample_at, validation_samples
from .caches import MODULATION_ROWS, LatentCache, ModulationTable, TextCache, fingerprint
from .config import TrainConfig
from .dataset import Dataset
from .examples import Example
from .loop import Monitor, Run
from .parallel import all_reduce_sum, barrier
from .prior import draw_priors, prior_examples
from .run_folder import RunFolder, RunRecord, remove, run_name, write_lora, write_model
from .samples import Samples
from .subjects import LIBRARY_KINDS, as_entry
from .trainer import Trainer
from .vram import VramEstimate, fit_to_memory, resident_weights

VALIDATIONS = 20  # in a run, unless it says otherwise
MAX_LOOK_AHEAD = 50_000  # samples


def _identity(example: Example, config: TrainConfig) -> tuple[object, ...]:
    digests = example.rejected and example.rejected.digest, *(picture.digest for picture in example.references)
    more = [[example.mask.picture.digest] if example.mask else None, config.prior_weight and [example.plain_caption]]
    return example.picture.digest, example.caption, *digests, *filter(None, more)


class ImageRun(Run):
    config: TrainConfig

    def __init__(
        self,
        pipeline: Pipeline,
        dataset: Dataset,
        config: TrainConfig,
        out: Path,
        monitor: Monitor,
        dino: Path | None = None,
        start: Pairs | None = None,
    ) -> None:
        """`start` is a LoRA to go on from."""
        super().__init__(config, pipeline.device, monitor)
        self.pipeline, self.dataset = replace(pipeline, places_weights=False), dataset
        self.dino, self.start, self.result_name = dino, start or {}, config.stage
        self.examples, self.held_out = dataset.split(config.validation)
        self.trigger = dataset.settings.trigger.strip()
        self.validation = validation_samples(self.held_out, config.size)
        self.samples = Samples(pipeline, config, dataset.examples[0])
        self.latents = LatentCache(pipeline, out / "latents")
        model = fingerprint(pipeline.transformer, pipeline.encoder, rows=4)
        draws_priors = config.prior_weight and not self.examples[0].references
        self.priors = prior_examples(self.examples, self.trigger, config, model) if draws_priors else []
        inputs: list[object] = [
            self.total_batch,
            (model, self.latents.vae),
            [_identity(example, config) for example in self.examples + self.held_out],
        ]
        if start:
            halves = (half.numpy().tobytes() for _, pair in sorted(start.items()) for half in pair)
            inputs.append([hashlib.sha256(half).hexdigest() for half in halves])
        self.files, self.first_part = (
            RunFolder(out, run_name(config.stage, each, *inputs), ".safetensors" if config.trains_lora else "")
            for each in (config, config.model_copy(update={"extra_steps": 0}))
        )
        budgets = (int(size * GIB) // self.processes for size in (config.text_cache_gb, config.text_disk_gb))
        self.texts = TextCache(self.pipeline, self.files.texts / f"{model[:16]}-{self.rank}", *budgets)
        self.tables: dict[int | None, ModulationTable] = {}

    def beginning(self) -> tuple[RunRecord, Tensors]:
        """Extra steps start from the finished run's result."""
        config, out = self.config, self.files.folder
        if not config.extra_steps:
            return RunRecord(), {}
        first = config.model_copy(update={"extra_steps": 0})
        ended = self.first_part.load()[0]
        if not ended.result:
            ended = ImageRun(self.pipeline, self.dataset, first, out, self.monitor, self.dino, self.start).complete()
        self.monitor.note(f"Going on from {ended.result}.")
        if config.trains_lora:
            pairs = pairs_to_continue(read_lora(out / ended.result), self.pipeline).items()
            weights = {f"{name}.{half}": tensor for name, pair in pairs for half, tensor in zip(("down", "up"), pair)}
        else:
            weights = transformer_weights(read_stored(out / ended.result / "transformer"))[1]
        state = {f"weight/{name}": tensor.float() for name, tensor in weights.items()}
        return RunRecord(ended.losses, validation=ended.validation, best=ended.best), state

    def _samples_at(self, step: int) -> list[TrainingSample]:
        """Of all the processes."""
        config = self.config
        positions = range(*(config.batches_before(each) * self.total_batch for each in (step, step + 1)))
        size = config.phase_at(step).size
        return [sample_at(position, self.examples, size, config, self.trigger) for position in positions]

    def _mine(self, samples: list[TrainingSample]) -> list[TrainingSample]:
        return samples[self.rank :: self.processes]

    def _captions_from(self, step: int) -> Iterator[str]:
        for each in range(step, min(step + MAX_LOOK_AHEAD // self.total_batch + 1, self.config.last_step)):
            yield from self._captions_of(self._mine(self._samples_at(each)))

    def _captions_of(self, samples: list[TrainingSample]) -> list[str]:
        return [each.text for each in (*samples, *self._prior_samples(samples))]

    def _prior_samples(self, samples: list[TrainingSample]) -> list[TrainingSample]:
        """One for each, with its noise. An edit needs its inputs, so there the dataset's own pictures serve."""
        if not self.priors:
            return [replace(each, text=each.example.plain_caption) for each in samples if self.config.prior_weight]
        chosen, size = (self.priors[each.noise_seed % len(self.priors)] for each in samples), (self.config.size,) * 2
        return [TrainingSample(e, size, e.caption, each.sigma, each.noise_seed) for e, each in zip(chosen, samples)]

    def _encode_images(self, first_step: int) -> None:
        config, show = self.config, self.progress_of("Encoding images")
        sizes = {config.size, *(size for size, start, end in config.phases() if end > max(first_step, start))}
        jobs: dict[tuple[str, Size], Picture] = {}
        for size, example in product(sorted(sizes), self.dataset.examples):
            for picture in (example.picture, *example.references):
                jobs[picture.digest, picture.bucket(size)] = picture
            if example.rejected and config.stage == "dpo":  # in the shape of the image that it lost to
                jobs[example.rejected.digest, example.picture.bucket(size)] = example.rejected
            if example.mask and not example.mask.cells(example.picture.bucket(size), SCALE).any():
                raise FiboError(f"The mask of {example.where} leaves no whole {SCALE}-pixel cell at size {size}.")
        mine = list(jobs.items())[self.rank :: self.processes]
        for done, ((_, bucket), picture) in enumerate(mine, 1):
            self.latents.fill(picture, bucket)
            show(done, len(mine))

    def prepare(self, first_step: int) -> Trainer:
        pipeline, examples = self.pipeline, self.dataset.examples + self.priors
        longest = max(
            pipeline.tokenizer.count(text) for each in examples for text in (each.caption, each.plain_caption)
        )
        images = 1 + max(len(example.references) for example in examples)
        self.fit = fit = fit_to_memory(VramEstimate(pipeline, longest, images), self.config)
        self.monitor.note(fit.remark)
        self._encode_images(first_step)
        known = [each.text for each in self.validation] + [each.caption for each in self.priors]
        captions = [*dict.fromkeys([*known, *self._captions_from(first_step)])]
        self.texts.fill(captions, self.progress_of("Encoding captions"))
        self.trainer = Trainer(pipeline, fit.config, self.dino, self.start, self.progress_of("Narrowing to 8 bits"))
        self.trainer.recompute(fit.config.gradient_checkpointing, fit.keeping_products)
        encoder = () if self.texts.has(captions) else pipeline.encoder.parameters()
        frozen = [weight for weight in (*resident_weights(self.trainer.network), *encoder) if not weight.requires_grad]
        place(frozen, self.device, pipeline.dtype, fit.working_bytes)  # once for the whole run, samples included
        with lora_off(self.trainer.network):
            base = replace(pipeline, transformer=self.trainer.network) if self.config.trains_lora else pipeline
            mine, show = self.priors[self.rank :: self.processes], self.progress_of("Drawing prior images")
            draw_priors(base, mine, self.config.size, (self.latents, self.texts), show)
        barrier()  # each process has filled the cache of latents with its share
        return self.trainer

    def _table(self, step: int | None) -> ModulationTable | None:
        """For a stretch of steps that is the same after resuming, or for validation."""
        if not self.config.trains_lora:
            return None
        length = max(MODULATION_ROWS * self.processes // self.total_batch, 1)
        first = None if step is None else step - step % length
        if first not in self.tables:
            steps = () if first is None else range(first, min(first + length, self.config.last_step))
            samples = [sample for each in steps for sample in self._mine(self._samples_at(each))] or self.validation
            self.tables = {key: table for key, table in self.tables.items() if None in (key, first)}
            self.tables[first] = ModulationTable(self.pipeline, [sample.sigma for sample in samples])
        return self.tables[first]

    def _batch(self, samples: list[TrainingSample], step: int | None) -> Batch:
        return make_batch(samples, self.latents, self.texts, self._table(step), pairs=self.config.stage == "dpo")

    def backward(self, step: int) -> float:
        samples, trainer = self._samples_at(step), self.trainer
        # FSDP's processes must make equally many passes, and mixed sizes would split theirs differently.
        lockstep = trainer.sharded and len({sample.sizes for sample in samples}) > 1
        mine, loss = self._mine(samples), torch.zeros((), device=self.device)
        if not self.texts.has(self._captions_of(mine)):
            self.texts.refill(self._captions_from(step))
        for group in micro_batches(mine, 1 if lockstep else self.fit.config.batch_size):
            share = trainer.losses(self._batch(group, step), step).sum() / len(mine)
            share.backward()
            loss += share.detach()
            if plain := self._prior_samples(group):
                (trainer.prior_losses(self._batch(plain, step)).sum() / len(mine)).backward()
        return float(all_reduce_sum(loss)) / self.processes

    @torch.no_grad()
    def validation_loss(self, steps_done: int) -> float | None:
        config = self.config
        every = config.validate_every or max(config.steps // VALIDATIONS, 1)
        if not self.validation or (steps_done % every and steps_done != config.last_step):
            return None
        losses = [float(self.trainer.losses(self._batch([sample], None))) for sample in self.validation]
        return float(all_reduce_sum(torch.tensor(sum(losses) / len(losses), device=self.device))) / self.processes

    def library_entry(self) -> dict[str, object] | None:
        subject = self.dataset.settings.subject
        if subject == "none":
            return None
        name = self.files.folder.resolve().name
        return {
            "tab": LIBRARY_KINDS[subject],
            "name": name,
            "id": self.files.name,
            "values": as_entry(subject, self.trigger),
        }

    def write(self, path: Path, steps_done: int) -> None:
        if not self.config.trains_lora:
            if self.rank == 0:
                remove(path)  # a run that has resumed may come to the same step again
            write_model(path, replace(self.pipeline, transformer=self.trainer.network), self.pipeline.dtype)
        elif self.rank == 0:
            done = {"steps_done": steps_done, "total_batch": self.total_batch, "images": len(self.dataset.examples)}
            data = self.dataset.settings.model_dump(include={"trigger", "subject"})
            settings = self.config.model_dump() | done | data | {"first_caption": self.dataset.examples[0].caption}
            write_lora(path, self.trainer.network, self.pipeline.dtype, settings)

    def after_step(self, steps_done: int) -> None:
        if self.config.sample_every and steps_done % self.config.sample_every == 0:
            if self.config.trains_lora:
                self.write(self.files.weights(steps_done), steps_done)
            pipeline = replace(self.pipeline, transformer=self.trainer.network)
            images = self.samples.draw(pipeline, self.files if self.rank == 0 else None, steps_done)
            self.monitor.sampled(images)
