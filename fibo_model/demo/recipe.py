"""The recipe that trains the demo model from nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from tqdm import trange

from ..caption import CaptionData, to_wire
from ..checkpoint.components import build
from ..checkpoint.variants import Defaults
from ..data.pictures import Picture
from ..files.atomic import atomic, unused
from ..networks.text_encoder import CaptionTokenizer
from ..networks.transformer import Transformer, TransformerConfig
from ..networks.vae import Vae
from ..sampling.pipeline import Pipeline
from ..training.adapters import from_scratch
from ..training.config import TrainConfig
from ..training.dataset import Dataset
from ..training.examples import Example
from ..training.loop import Monitor
from ..training.stages import train
from . import make_encoder, make_vae
from .scenes import SIDE, Scene, draw
from .wording import CaptionSampler

TRANSFORMER = TransformerConfig(
    heads=4, head_dim=32, dual_blocks=1, single_blocks=4, text_dim=make_encoder.WIDTH, rope_axes=(4, 14, 14)
)
DEFAULTS = Defaults(steps=8, cfg=1.0, size=SIDE)
CAPTIONS_PER_SCENE = 6
PRETRAIN = {
    "stage": "pretrain", "optimizer": "muon", "learning_rate": 3e-3, "schedule": "linear", "weight_decay": 0.02,
    "batch_size": 4, "accumulation": 2, "timestep_bias": 1.5, "caption_dropout": 0.03, "text_cache_gb": 0.1,
    "text_disk_gb": 0,    "gradient_checkpointing": False, "save_every": 250, "sample_every": 250,
}  # fmt: skip
TUNING = {"stage": "aesthetic", "full": True, "learning_rate": 5e-4, "timestep_bias": 2.0}


@dataclass(frozen=True)
class Recipe:
    vae_steps: int = 5000
    encoder_steps: int = 3500
    scenes: int = 8000
    steps: int = 9000
    tuning_steps: int = 600


def frozen_parts(recipe: Recipe) -> Pipeline:
    """The trained tokenizer, encoder and VAE, with a transformer that only gives the shape."""
    tokenizer = make_encoder.make_tokenizer()
    encoder = make_encoder.make_encoder(tokenizer, recipe.encoder_steps)
    vae = build(Vae, make_vae.CONFIG, make_vae.make_vae(recipe.vae_steps))
    blank = from_scratch(Transformer(TRANSFORMER), torch.Generator().manual_seed(0))
    words = CaptionTokenizer(tokenizer.to_str(), make_encoder.CONFIG["bos_token_id"])
    return Pipeline(
        transformer=blank,
        tokenizer=words,
        encoder=encoder,
        vae=vae,
        device=torch.device("cpu"),
        dtype=torch.float32,
        defaults=DEFAULTS,
    )


def _plainly_lit(sampler: CaptionSampler, scene: Scene) -> list[CaptionData]:
    """Captions that leave the lighting conditions unsaid only where they are neutral, so that white stays white."""
    captions = [sampler.caption(scene).caption for _ in range(CAPTIONS_PER_SCENE)]
    if scene.conditions != "studio":
        return [caption for caption in captions[:2] if "conditions" in caption.get("lighting", {})]
    for caption in captions[1:4]:
        caption.get("lighting", {}).pop("conditions", None)
    return captions[:4]


def scene_datasets(folder: Path, count: int) -> tuple[Dataset, Dataset]:
    """The same pictures, captioned for each of the two stages."""
    sampler, tuner = CaptionSampler(Random("training scenes")), CaptionSampler(Random("tuning"))
    everything, picked = Dataset([]), Dataset([])
    for index in trange(count, desc="scenes", mininterval=10):
        scene, path = sampler.scene(), folder / f"{index:05}.bmp"
        if not path.exists():
            with atomic(path) as partial:
                draw(scene).save(partial, "BMP")
        picture, captioned = Picture.of(path), [sampler.caption(scene).caption for _ in range(CAPTIONS_PER_SCENE)]
        for dataset, captions in ((everything, captioned), (picked, _plainly_lit(tuner, scene))):
            dataset.examples.extend(Example(path.name, picture, to_wire(caption)) for caption in captions)
    return everything, picked


def reproduce(folder: Path, recipe: Recipe, new_monitor: Callable[[], AbstractContextManager[Monitor]]) -> Path:
    """Returns the finished model's folder. Each training stage reports to a monitor of its own."""
    if not (model := folder / "untrained").exists():
        frozen_parts(recipe).save(model, torch.float16)
    stages = PRETRAIN | {"steps": recipe.steps}, PRETRAIN | TUNING | {"steps": recipe.tuning_steps}
    for settings, dataset in zip(stages, scene_datasets(folder / "scenes", recipe.scenes)):
        with new_monitor() as monitor:
            model = train(Pipeline.load(model, torch.float32), dataset, TrainConfig.of(settings), folder, monitor).path
    Pipeline.load(model).save(finished := unused(folder / "model"), torch.float16)
    return finished
