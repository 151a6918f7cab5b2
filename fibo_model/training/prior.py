"""The pictures on which prior preservation holds the model still. The base model draws them, as in DreamBooth."""

import hashlib
import json
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from PIL import Image

from ..caption import tidy, to_wire
from ..caption.library import Entry
from ..caption.paths import list_in
from ..checkpoint.files import write_tensors
from ..data.pictures import Picture
from ..networks.vae import SCALE
from ..sampling.denoising import initial_noise
from ..sampling.pipeline import Pipeline
from ..sampling.schedule import sigmas_for
from .caches import LatentCache, TextCache
from .config import TrainConfig
from .examples import Example
from .subjects import in_place_of_trigger

MAX_STEPS = 16  # they are only ever seen under noise
NO_PIXELS = Image.new("RGB", (1, 1))


def _worn(shot: Any, thing: Any) -> dict[str, Any]:
    """What one object is, in the place and the pose of another."""
    return Entry("", {"objects": [thing]}).worn_by(shot)


def prior_examples(examples: Sequence[Example], trigger: str, config: TrainConfig, model: str) -> list[Example]:
    """Captions without the trigger, mixed from those of the dataset so that they cover more than it does.

    With a prior_class, every other one has that in the subject's stead.
    """
    rng, made, word = Random("prior"), [], config.prior_class.strip()
    plain = [json.loads(each.plain_caption or "{}") for each in examples]
    things = [thing for caption in plain for thing in list_in(caption, "objects")]
    for number in range(config.prior_images):
        own, wanted = plain[number % len(plain)], list[Any]()
        if word and number % 2:
            trained = json.loads(rng.choice(examples).caption)
            own = in_place_of_trigger(trained, trigger, word)
            wanted = [new for new, old in zip(list_in(own, "objects"), list_in(trained, "objects")) if new != old][:1]
        caption = own | {key: rng.choice(plain).get(key) for key in own if key != "short_description"}
        if shots := list_in(caption, "objects"):
            cast = wanted + rng.choices(things, k=len(shots) - len(wanted))
            caption["objects"] = [*map(_worn, shots, rng.sample(cast, len(cast)))]
        wire = to_wire(caption) if tidy(caption) else ""
        digest = hashlib.sha256(f"{model} {number} {wire}".encode()).hexdigest()
        made.append(Example(f"prior {number}", Picture(NO_PIXELS, digest, 1.0), wire))
    return made


def draw_priors(
    pipeline: Pipeline,
    examples: Sequence[Example],
    size: int,
    caches: tuple[LatentCache, TextCache],
    progress: Callable[[int, int], object],
) -> None:
    """Into the cache of latents."""
    (latents, texts), defaults, modulations = caches, pipeline.defaults, dict[Any, Any]()
    sigmas = sigmas_for(min(defaults.steps, MAX_STEPS), (size // SCALE) ** 2, defaults.scheduler)
    for done, example in enumerate(examples, 1):
        if not (path := latents.path(example.picture, (size, size))).exists():
            states = [texts([text])[0][0] for text in (example.caption, *[""] * (defaults.cfg != 1))]
            noise = initial_noise(size // SCALE, size // SCALE, int(example.picture.digest[:8], 16))
            write_tensors(
                path, {"latent": pipeline.sample(states, noise, sigmas, defaults.cfg, modulations=modulations)[0]}
            )
        progress(done, len(examples))
