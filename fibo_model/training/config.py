"""A run's settings. These names are the nodes' inputs and the keys of `fibo train --config`."""

from difflib import get_close_matches
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import FiboError
from ..sampling.sizes import MAX_SIDE

S = TypeVar("S", bound="Settings")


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


class ScoreSettings(Settings):
    keep_best: int = setting(100, 1, 100, "The percentage of the images to keep, starting with the highest scores.")


class TrainConfig(Settings):
    stage: Literal["lora", "aesthetic", "dpo", "pretrain"] = Field(
        "lora",
        description="lora: learn a subject or a style. aesthetic: fine-tune on your best images. "
        "dpo: learn from preference pairs. pretrain: train a new transformer of the model's shape from scratch.",
    )
    steps: int = setting(1000, 1, 10_000_000, "Optimizer steps.")
    size: int = setting(
        0,
        0,
        MAX_SIDE,
        "The training resolution: 1024 is about a megapixel, at any aspect ratio. 0 uses the model's.",
        multiple_of=16,
    )
    learning_rate: float = setting(1e-4, 0, 1e30, "The peak learning rate.")
    rank: int = setting(32, 1, 512, "The LoRA's rank. A higher rank can learn more, and makes a larger file.")
    batch_size: int = setting(1, 1, 1024, "Images processed at once. More is faster and needs more VRAM.")
    accumulation: int = setting(4, 1, 1024, "Gradient accumulation: the number of batches in one optimizer step.")
    seed: int = setting(0, 0, 2**63 - 1, "Decides the starting weights, the data order and the noise.")
    sample_every: int = setting(0, 0, 10_000_000, "Draw a sample image every this many steps. 0 draws none.")
    sample_caption: str = Field(
        "", description="The caption of the sample images. If empty, the dataset's first caption is used."
    )
    save_every: int = setting(100, 1, 10_000_000, "Write a checkpoint every this many steps.")
    base_8bit: bool = Field(
        False,
        description="Keep the base model in 8 bits, so that more of it fits in VRAM. For 16 GB or less.",
    )

    full: bool = Field(False, description="aesthetic and dpo: train every weight instead of a LoRA.")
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
    caption_dropout: float = setting(
        0.1, 0, 1, "The share of images trained with an empty caption, which CFG needs. Not used in dpo."
    )
    timestep_bias: float = setting(
        0.0, -5, 5, "Above 0 trains more on high noise (layout), below 0 on low noise (detail)."
    )
    gradient_checkpointing: bool = Field(
        True, description="Recompute activations to save VRAM. Slower, with the same result."
    )
    text_cache_gb: float = setting(
        4.0, 0, 4096, "GB of RAM for encoded captions. Those that don't fit are encoded again at each use."
    )
    beta: float = setting(500.0, 0.001, 100_000, "dpo: how close the model must stay to the one that it started from.")
    dynamic_beta: bool = Field(True, description="dpo: lower beta at high noise, by (1 − t)². Off keeps it constant.")
    start_size: int = setting(
        0,
        0,
        MAX_SIDE,
        "Start at this resolution and double it until it reaches size, with equal steps at each. 0 is off.",
        multiple_of=16,
    )
    repa_weight: float = setting(
        0.0, 0, 10, "pretrain: the weight of the REPA loss, which aligns with DINOv2. The paper used 0.1."
    )
    repa_share: float = setting(0.3, 0, 1, "pretrain: the share of the run, from its start, that uses the REPA loss.")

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

    def size_at(self, step: int) -> int:
        sizes = [self.start_size or self.size]
        while sizes[-1] < self.size:
            sizes.append(min(2 * sizes[-1], self.size))
        return sizes[step * len(sizes) // self.steps]
