"""How well Redraw, boxes, upscaling and extending work on the demo model, and what a large picture costs."""

import argparse
import resource
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from random import Random
from unittest.mock import patch

from common import row

from fibo_model.cli.comfyui import find_comfyui
from fibo_model.demo.scenes import random_scene
from fibo_model.demo.wording import describe
from fibo_model.files.pixels import to_image, to_tensor
from fibo_model.regions import enlarging
from fibo_model.regions.masks import frame_of
from fibo_model.regions.painter import PipelinePainter
from fibo_model.sampling.pipeline import Pipeline, Sampling
from support import measures
from support.card.memory import Card
from support.card.runtime import computing_on, plugged_in
from support.server import comfyui

THROUGH_NODES = {
    "redraw": lambda comfy: measures.redraws(comfy, 200),
    "guided": lambda comfy: measures.redraws(comfy, 12, steps=50, cfg=5),
    "find": lambda comfy: measures.finding(comfy, 50, vague=False),
    "vague": lambda comfy: measures.finding(comfy, 50, vague=True),
    "place": lambda comfy: measures.placing(comfy, 100),
    "move": lambda comfy: measures.moving(comfy, 30),
    "enlarge": lambda comfy: measures.enlarging(comfy, 50),
}


def rendered(pipeline, scene, seed=0):
    return to_tensor(pipeline.generate(describe(scene), Sampling.of(pipeline.defaults, seed=seed)))


def whole_captions():
    """The same scenes with the whole caption on every window, and tiles that are not held to the picture."""
    pipeline, rng, counts = Pipeline.load("demo"), Random("enlarging"), [0, 0]
    painter = PipelinePainter.of(pipeline)

    def plain(canvas, caption, strength, _):
        return painter.decode(canvas.painter.draw(canvas.latent, caption, None, strength))

    with patch.object(enlarging, "window_caption", lambda caption, *_: caption):
        for number in range(50):
            picture = rendered(pipeline, scene := random_scene(rng), number)
            given = painter, picture, describe(scene), {}
            with patch.object(enlarging, "_with_detail", plain):
                large = enlarging.upscale(*given, 4)
            wide = enlarging.extend(*given, enlarging.extended_frame(frame_of(picture), 16 / 9))
            for index, (result, scale) in enumerate(((large, 4), (wide, 1))):
                counts[index] += measures.gained_or_lost(to_image(picture), to_image(result), scene, scale)
    return {"gained or lost, upscaled": counts[0], "gained or lost, extended": counts[1]}


def sizes():
    """Seconds and the process's RAM on the CPU; then the peak on a simulated card, with one step for each tile."""
    scene = random_scene(Random(1))
    picture = rendered(Pipeline.load("demo"), scene)
    for card in (None, Card(10**6, 8)):
        with plugged_in(card) if card else nullcontext(), computing_on(card) if card else nullcontext():
            painter = PipelinePainter.of(Pipeline.load("demo"), **({"steps": 1} if card else {}))
            for scale in (4, 8, 16):
                start = time.perf_counter()
                enlarging.upscale(painter, picture, describe(scene), {}, scale)
                ram = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
                cost = (
                    f"{card.peak / 1e6:.1f} MB" if card else f"{time.perf_counter() - start:.1f} s, {ram:.0f} MB of RAM"
                )
                row(f"{256 * scale}²", cost)
    return {}


if __name__ == "__main__":
    parser, others = argparse.ArgumentParser(description=__doc__), {"whole": whole_captions, "sizes": sizes}
    parser.add_argument("--parts", nargs="+", choices=[*THROUGH_NODES, *others], default=[*THROUGH_NODES, *others])
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as base, comfyui(find_comfyui(), Path(base), "--cpu") as server:
        for part in parts:
            figures = others[part]() if part in others else THROUGH_NODES[part](server)
            row(part, *(f"{name}: {value:.4g}" for name, value in figures.items()))
