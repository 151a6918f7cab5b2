"""The paper's two ablations in small: long captions against short ones, and three ways to give the model its text.

Each model is trained from nothing on the demo's scenes at 128², with its encoder and VAE, for the same steps.
"""

import argparse
import time
from collections import defaultdict
from functools import cache
from random import Random
from statistics import fmean

import numpy as np
import scipy.linalg
import torch
from common import row
from fusion import PlainFusion

from fibo_model.caption import to_wire
from fibo_model.cli.comfyui import local_model
from fibo_model.data.dino import Dino
from fibo_model.demo.judge import marks, read_scene
from fibo_model.demo.scenes import SIDE, draw, random_scene
from fibo_model.demo.wording import describe
from fibo_model.files.pixels import to_image, to_tensor
from fibo_model.networks.transformer import TransformerConfig
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.sampling.schedule import shifted
from fibo_model.training.adapters import initial_weights
from fibo_model.training.config import LoopSettings
from fibo_model.training.optimizing import Optimization

SIZE, BATCH, SHIFT, SAMPLING_STEPS = 128, 8, 2.0, 8
CONFIG = TransformerConfig(heads=3, head_dim=32, dual_blocks=1, single_blocks=2, text_dim=96, rope_axes=(4, 14, 14))
PIPELINE = Pipeline.load("demo", torch.float32, torch.device("cpu"))


class LastLayerAlone(PlainFusion):
    def fuse(self, text, _layer):
        return text

    def forward(self, latent, states, sigmas):
        return super().forward(latent, states[:, :, -1:].expand_as(states), sigmas)


def long_caption(scene):
    caption = describe(scene)
    objects = [
        {key: each[key] for key in ("location", "relative_size", "shape_and_color")} for each in caption["objects"]
    ]
    return {"objects": objects, "background_setting": caption["background_setting"], "lighting": caption["lighting"]}


def short_caption(scene):
    return {"short_description": describe(scene)["short_description"]}


VARIANTS = {
    "DimFusion, long captions": (lambda: PlainFusion(CONFIG, along_tokens=False), long_caption),
    "DimFusion, short captions": (lambda: PlainFusion(CONFIG, along_tokens=False), short_caption),
    "TokenFusion, long captions": (lambda: PlainFusion(CONFIG, along_tokens=True), long_caption),
    "last layer alone, long captions": (lambda: LastLayerAlone(CONFIG, along_tokens=False), long_caption),
}


def picture(scene):
    return draw(scene).resize((SIZE, SIZE))


@cache
def latent_of(scene):
    return PIPELINE.encode_images(to_tensor(picture(scene))[None])[0]


@cache
def states_of(scene, caption):
    return PIPELINE.encode_text(to_wire(caption(scene)))


def trained(make, caption, scenes, steps, seed):
    """The network, and its seconds of processor time for a step. A batch has captions of one length."""
    torch.manual_seed(seed)
    network, rng, by_length = make(), Random(seed), defaultdict(list)
    network.load_state_dict(initial_weights(network, torch.Generator().manual_seed(seed)))
    for scene in scenes:
        by_length[len(states_of(scene, caption))].append((latent_of(scene), states_of(scene, caption)))
    settings = LoopSettings(steps=steps, optimizer="muon", learning_rate=5e-3, schedule="linear", weight_decay=0.02)
    optimization, start = Optimization(dict(network.named_parameters()), settings), time.process_time()
    for step in range(steps):
        bucket = by_length[len(states_of(rng.choice(scenes), caption))]
        clean, states = map(torch.stack, zip(*rng.choices(bucket, k=BATCH)))
        noise, sigmas = torch.randn_like(clean), torch.sigmoid(torch.randn(BATCH) + SHIFT)
        velocity = network(torch.lerp(clean, noise, sigmas[:, None, None, None]), states, sigmas)
        (velocity - (noise - clean)).square().mean().backward()
        optimization.clip_gradients()
        optimization.update(step)
    return network, (time.process_time() - start) / steps


@torch.no_grad()
def sampled(network, states):
    x, sigmas = torch.randn(1, 48, SIZE // 16, SIZE // 16), shifted(torch.linspace(1, 0, SAMPLING_STEPS + 1), SHIFT)
    for sigma, step in zip(sigmas, sigmas.diff()):
        x = x + step * network(x, states[None], sigma[None])
    return to_image(PIPELINE.decode(x)[0])


def accuracies(images, scenes):
    """Of what both kinds of caption state: each thing's colour and shape, anywhere, and the wall. Then of places."""
    stated, placed = [], []
    for image, scene in zip((image.resize((SIDE, SIDE)) for image in images), scenes):
        seen = read_scene(image)
        for name in ("color", "shape"):
            stated += [getattr(thing, name) in {getattr(each, name) for each in seen.things} for thing in scene.things]
        stated.append(seen.background == scene.background)
        placed.append(marks(image, scene)["location"])
    return fmean(stated), fmean(placed)


def frechet_distance(a, b):
    spreads = np.cov(a.T), np.cov(b.T)
    shared = np.sqrt(scipy.linalg.eigvals(spreads[0] @ spreads[1]).real.clip(0)).sum()
    return np.square(a.mean(0) - b.mean(0)).sum() + sum(map(np.trace, spreads)) - 2 * shared


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--scenes", type=int, default=2000)
    args, rng = parser.parse_args(), Random("ablations")
    taught, unseen = ([random_scene(rng) for _ in range(count)] for count in (args.scenes, 100))
    dino = Dino(local_model("dinov2-small"), torch.device("cpu"))

    def features(images):
        return dino([image.resize((126, 126)) for image in images])[:, 0].double().numpy()

    real = features(map(picture, unseen))
    row("other real scenes", f"{frechet_distance(real, features(map(picture, taught[:100]))):.0f}")
    for seed in (0, 1):
        for name, (make, caption) in VARIANTS.items():
            network, seconds = trained(make, caption, taught, args.steps, seed)
            images = [sampled(network, states_of(scene, caption)) for scene in unseen]
            distance, shares = frechet_distance(real, features(images)), accuracies(images, unseen)
            row(
                name,
                f"seed {seed}",
                *(f"{share:.0%}" for share in shares),
                f"{distance:.0f}",
                f"{seconds * 1e3:.0f} ms",
            )
