"""A run's settings. These names are the nodes' inputs and the keys of `fibo train --config`."""

import math
import re
from difflib import get_close_matches
from fractions import Fraction
from itertools import accumulate
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import FiboError
from ..sampling.sizes import MAX_SIDE

S = TypeVar("S", bound="Settings")
MAX_SAMPLE_CAPTIONS = 8


class Phase(NamedTuple):
    """The steps at one resolution."""

    size: int
    start: int
    end: int


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls: type[S], values: dict[str, Any]) -> S:
        """Validated, with the first mistake as a `FiboError`."""
        try:
            return cls(**values)
        except ValidationError as error:
            mistake = error.errors()[0]
        name = str(mistake["loc"][0])
        if mistake["type"] == "extra_forbidden":
            similar = get_close_matches(name, cls.model_fields, 1)
            raise FiboError(f"There is no setting {name!r}." + (f" Did you mean {similar[0]}?" if similar else ""))
        raise FiboError(f"{name} is {mistake['input']!r}: {mistake['msg'].lower()}.")


def setting(default: Any, low: float, high: float, description: str, **more: Any) -> Any:
    return Field(default, ge=low, le=high, description=description, **more)


class DatasetSettings(Settings):
    trigger: str = Field(
        "", description="The trigger word or phrase. It is put at the start of each short_description that lacks it."
    )
    constants: str = Field(
        "", description='Fields that every caption gets, as a partial caption: {"artistic_style": "linocut"}.'
    )
    skip_bad_rows: bool = Field(
        False, description="Leave out the images that the report lists as bad, instead of stopping."
    )
    subject: Literal["none", "character", "product", "style"] = Field(
        "none",
        description="What the trigger is to mean. The fields that describe it are replaced by the trigger, so that "
        "the LoRA learns them, and the result becomes a library entry.",
    )
    alpha_masks: bool = Field(False, description="Learn nothing from a picture's transparent parts.")
    exclude: str = Field("", description="Pictures to leave out, one name on each line. Review fills this in.")


class ScoreSettings(Settings):
    keep_best: int = setting(100, 1, 100, "The percentage of the images to keep, starting with the highest scores.")


class LoopSettings(Settings):
    """What every run has, whether it trains the image model or a writer."""

    steps: int = setting(1000, 1, 10_000_000, "Optimizer steps.")
    learning_rate: float = setting(1e-4, 0, 1e30, "The peak learning rate.")
    rank: int = setting(32, 1, 512, "The LoRA's rank. A higher rank can learn more, and makes a larger file.")
    batch_size: int = setting(1, 1, 1024, "Images processed at once. More is faster and needs more VRAM.")
    accumulation: int = setting(4, 1, 1024, "Gradient accumulation: the number of batches in one optimizer step.")
    seed: int = setting(0, 0, 2**63 - 1, "Decides the starting weights, the data order and the noise.")
    save_every: int = setting(100, 1, 10_000_000, "Write a checkpoint every this many steps.")
    schedule: Literal["cosine", "constant", "linear"] = Field(
        "cosine", description="How the learning rate changes after the warm-up."
    )
    warmup_steps: int = setting(
        100, 0, 10_000_000, "Steps until the learning rate reaches its peak. At most a tenth of the run is used."
    )
    optimizer: Literal["adamw", "muon"] = Field("adamw", description="The paper's AdamW, or Muon for small models.")
    weight_decay: float = setting(1e-4, 0, 1, "Decoupled weight decay.")
    clip_norm: float = setting(
        1.0, 0, 1000, "Gradient clipping: the largest norm that a gradient may have. 0 turns it off."
    )
    gradient_checkpointing: bool = Field(
        True, description="Recompute activations to save VRAM. Slower, with the same result."
    )

    @property
    def last_step(self) -> int:
        return self.steps

    def _scheduled(self, step: int, steps: int) -> float:
        warmup = min(self.warmup_steps, steps // 10)
        if step < warmup:
            return (step + 1) / warmup
        done = (step - warmup) / (steps - warmup)
        return {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.schedule]

    def learning_rate_at(self, step: int) -> float:
        return self.learning_rate * self._scheduled(step, self.steps)


class TrainConfig(LoopSettings):
    stage: Literal["lora", "aesthetic", "dpo", "pretrain"] = Field(
        "lora",
        description="lora: learn a subject or a style. aesthetic: fine-tune on your best images. "
        "dpo: learn from preference pairs. pretrain: train a new transformer of the model's shape from scratch.",
    )
    size: int = setting(
        0,
        0,
        MAX_SIDE,
        "The training resolution: 1024 is about a megapixel, at any aspect ratio. 0 uses the model's.",
        multiple_of=16,
    )
    sample_every: int = setting(0, 0, 10_000_000, "Draw a sample image every this many steps. 0 draws none.")
    sample_caption: str = Field(
        "",
        description="Captions for the samples, with a line of --- between them. If empty, the dataset's first is used.",
    )
    base_8bit: bool = Field(
        False,
        description="Keep the base model in 8 bits, so that more of it fits in VRAM. For 16 GB or less.",
    )

    full: bool = Field(False, description="aesthetic and dpo: train every weight instead of a LoRA.")
    caption_dropout: float = setting(
        0.1, 0, 1, "The share of images trained with an empty caption, which CFG needs. Not used in dpo."
    )
    timestep_bias: float = setting(
        0.0, -5, 5, "Above 0 trains more on high noise (layout), below 0 on low noise (detail)."
    )
    text_cache_gb: float = setting(4.0, 0, 4096, "GB of RAM for encoded captions.")
    beta: float = setting(500.0, 0.001, 100_000, "dpo: how close the model must stay to the one that it started from.")
    dynamic_beta: bool = Field(True, description="dpo: lower beta at high noise, by (1 − t)². Off keeps it constant.")
    start_size: int = setting(
        0,
        0,
        MAX_SIDE,
        "Start at this resolution and double it until it reaches size. 0 is off.",
        multiple_of=16,
    )
    repa_weight: float = setting(
        0.0, 0, 10, "pretrain: the weight of the REPA loss, which aligns with DINOv2. The paper used 0.1."
    )
    repa_share: float = setting(0.3, 0, 1, "pretrain: the share of the run, from its start, that uses the REPA loss.")

    validation: float = setting(
        0.0, 0, 0.99, "The share of the pictures that is held out. The checkpoint that does best on them is kept too."
    )
    validate_every: int = setting(0, 0, 10_000_000, "Steps between validations. 0 makes twenty in the run.")
    take: str = Field("last", description="The checkpoint to give out: last, best, or the step of a sample.")
    extra_steps: int = setting(
        0, 0, 10_000_000, "Go on from the finished run for so many steps, with a new warm-up and schedule."
    )
    prior_weight: float = setting(
        0.0,
        0,
        100,
        "Prior preservation: without the trigger, the model must answer as it did before. 1 is usual. It more than "
        "doubles a step's time.",
    )
    prior_class: str = Field(
        "",
        description="For prior_weight: what kind of thing the trigger is, such as woman. Those must stay as they are.",
    )
    prior_images: int = setting(
        48, 1, 10_000, "For prior_weight: the pictures that the model first draws, to hold on to."
    )
    field_dropout: float = setting(
        0.0, 0, 1, "The share of images trained with a caption that has lost fields, so that short captions work too."
    )
    layers: Literal["all", "attention_and_mlp", "attention"] = Field(
        "all", description="The layers that get a LoRA. all includes modulation and the last layer."
    )
    blocks: str = Field("", description="The blocks that get a LoRA, such as 0-7, 20. If empty, all of them.")
    auto_fit: bool = Field(
        True,
        description="Choose how a step is split and how much is recomputed by what fits the card. The result is the "
        "same. Off follows batch_size and gradient_checkpointing.",
    )
    text_disk_gb: float = setting(
        64.0, 0, 100_000, "GB of disk for encoded captions while the run lasts. At most half of the free space is used."
    )
    size_shares: str = Field(
        "", description="With start_size: the steps at each resolution, in proportion, such as 652, 100, 50."
    )
    size_warmup_steps: int = setting(0, 0, 10_000_000, "With start_size: a new warm-up at each later resolution.")
    batch_growth: int = setting(1, 1, 16, "The batch is this many times as large in each resolution's second half.")

    @property
    def trains_lora(self) -> bool:
        return self.stage != "pretrain" and not self.full

    def check(self) -> None:
        """Refuse settings that contradict each other."""
        if self.full and self.stage == "lora":
            raise FiboError("The lora stage trains a LoRA. To train every weight, use the aesthetic stage with full.")
        if self.base_8bit and not self.trains_lora:
            raise FiboError("base_8bit needs a frozen model, so it can't be used with full or pretrain.")
        if self.repa_weight and self.stage != "pretrain":
            raise FiboError("repa_weight belongs to the pretrain stage.")
        if self.start_size > self.size:
            raise FiboError(f"start_size ({self.start_size}) is larger than size ({self.size}).")
        if not self.trains_lora and (self.layers != "all" or self.blocks.strip()):
            raise FiboError("layers and blocks are for a LoRA, so they can't be used with full or pretrain.")
        if self.prior_weight and self.stage in ("dpo", "pretrain"):
            raise FiboError("prior_weight belongs to the lora and aesthetic stages.")
        self.phases()
        self.taken_step()

    def taken_step(self) -> int | None:
        """None is the best one."""
        take = self.take.strip().lower()
        if take == "best" and not self.validation:
            raise FiboError("take = best needs held-out pictures. Set validation, such as 0.1.")
        if not re.fullmatch(r"last|best|\d{0,9}", take):
            raise FiboError(f"take is {self.take[:40]!r}: it should be last, best or a step's number.")
        return None if take == "best" else int(take) if take.isdigit() else self.last_step

    @property
    def sample_captions(self) -> list[str]:
        captions = [part.strip() for part in re.split(r"(?m)^\s*-{3,}\s*$", self.sample_caption) if part.strip()]
        if len(captions) > MAX_SAMPLE_CAPTIONS:
            raise FiboError(f"There are {len(captions)} sample captions; the limit is {MAX_SAMPLE_CAPTIONS}.")
        return captions

    @property
    def last_step(self) -> int:
        return self.steps + self.extra_steps

    def phases(self) -> list[Phase]:
        sizes = [self.start_size or self.size]
        while sizes[-1] < self.size:
            sizes.append(min(2 * sizes[-1], self.size))
        shares = re.findall(r"[^\s,;:%]+", self.size_shares) or ["1"] * len(sizes)
        if len(shares) != len(sizes) or not all(re.fullmatch(r"(?=.*[1-9])\d{0,9}\.?\d{1,9}", each) for each in shares):
            raise FiboError(f"size_shares needs a number above 0 for each size: {', '.join(map(str, sizes))}.")
        sums = [*accumulate(map(Fraction, shares))]
        ends = [math.ceil(self.steps * part / sums[-1]) for part in sums]
        return [*map(Phase, sizes, [0, *ends], ends)]

    def phase_at(self, step: int) -> Phase:
        return next(phase for phase in reversed(self.phases()) if phase.start <= step)

    def batches_before(self, step: int) -> int:
        """How many batches of the first size the earlier steps have taken."""
        grown = sum(max(min(step, end) - (start + end + 1) // 2, 0) for _, start, end in self.phases())
        return step + (self.batch_growth - 1) * (grown + max(step - self.steps, 0))

    def learning_rate_at(self, step: int) -> float:
        if step >= self.steps:
            return self.learning_rate * self._scheduled(step - self.steps, self.extra_steps)
        start = self.phase_at(step).start
        again = min((step - start + 1) / self.size_warmup_steps, 1) if start and self.size_warmup_steps else 1
        return super().learning_rate_at(step) * again
