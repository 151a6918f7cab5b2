"""Teaching the demo model a shape that it has never seen, through the nodes."""

import json
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from statistics import fmean
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageDraw

from fibo_model.demo import judge, scenes
from fibo_model.demo.wording import describe
from fibo_model.training.subjects import with_subject
from support.server import Graph
from support.tiny import psnr

TRIGGER, MARK = "amber zxq star", (208, 224, 248, 248)
QUICK = {"rank": 8, "learning_rate": 2e-3, "batch_size": 2, "accumulation": 1}
known_distance = scenes.distance


class Training(Graph):
    def __init__(self, model="demo"):
        loader = self.FiboLoader(model=model)
        self.model, self.clip, self.vae = (loader[i] for i in range(3))

    def train(self, name, dataset=None, model=None, **settings):
        parts = {"model": model or self.model, "clip": self.clip, "vae": self.vae}
        dataset = dataset or self.FiboDataset(folder=name)[0]
        return self.FiboTrain(**parts, dataset=dataset, name=name, **QUICK | settings)

    def draw(self, model, caption, seed=0, size=256, steps=8, cfg=1):
        text = self.FiboTextEncode(clip=self.clip, caption=json.dumps(caption))
        return self.show(self.sampler(model, text[0], text[1], self.empty(size, size), steps, cfg, seed), self.vae)

    def pictures(self, comfy, model, captions):
        nodes = [self.draw(model, caption, seed) for seed, caption in enumerate(captions)]
        outputs = comfy.run(self, timeout=3000)
        return [comfy.pictures(outputs[node])[0] for node in nodes]


def distance(shape, x, y, radius):
    if shape != "cross":
        return known_distance(shape, x, y, radius)
    long, short = np.maximum(np.abs(x), np.abs(y)), np.minimum(np.abs(x), np.abs(y))
    return np.maximum(long - radius, short - 0.34 * radius)


@contextmanager
def with_crosses():
    judge._outlines.cache_clear()
    shapes = (*scenes.SHAPES, "cross")
    with patch.object(scenes, "distance", distance), patch.multiple(judge, distance=distance, SHAPES=shapes):
        yield
    judge._outlines.cache_clear()


def cross_scenes(count, seed):
    """The cross is in each place in turn. It has one size: this small model learns each place and size apart."""
    rng, made = Random(seed), []
    for number in range(count):
        scene, place = scenes.random_scene(rng), scenes.LOCATIONS[number % 9]
        others = [thing for thing in scene.things[1:] if thing.location != place]
        made.append(replace(scene, things=(scenes.Figure("cross", "orange", place, "large"), *others)))
    return made


def write_pictures(folder, chosen, paint=lambda image: image):
    for number, scene in enumerate(chosen):
        paint(scenes.draw(scene)).save(folder / f"{number}.png")
        (folder / f"{number}.json").write_text(json.dumps(describe(scene)))


def plain_scenes(count, seed):
    rng = Random(seed)
    return [scenes.random_scene(rng) for _ in range(count)]


def new_shape(comfy, count, **settings):
    """How often the trigger brings the cross to its place, and how often a scene without it is right."""
    with with_crosses():
        write_pictures(comfy.path("input", "cross", "x").parent, cross_scenes(12, "taught"))
        g, unseen, plain = Training(), cross_scenes(count, "unseen"), plain_scenes(count, "plain")
        trained = g.train("cross", g.FiboDataset(folder="cross", trigger=TRIGGER, subject="product")[0], **settings)
        captions = [with_subject(describe(scene), "product", TRIGGER) for scene in unseen] + [*map(describe, plain)]
        pictures = g.pictures(comfy, trained[0], captions)
        seen = [{(t.shape, t.color, t.location) for t in judge.read_scene(each).things} for each in pictures[:count]]
        return {
            "appears": fmean(("cross", "orange", s.things[0].location) in each for s, each in zip(unseen, seen)),
            "others right": fmean(all(judge.marks(*pair).values()) for pair in zip(pictures[count:], plain)),
        }


def _marked(image, colour="#ff00ff"):
    ImageDraw.Draw(image).rectangle(MARK, colour)
    return image


def mark_learned(comfy, count, masked, **settings):
    """The share of new pictures that show the magenta block which every training picture has in a corner."""
    name, g = f"marked-{masked}", Training()
    write_pictures(folder := comfy.path("input", name, "x").parent, plain_scenes(12, "marked"), _marked)
    for number in range(12 * masked):
        _marked(Image.new("L", (256, 256), 255), "black").save(folder / f"{number}-masklabel.png")
    pictures = g.pictures(comfy, g.train(name, **settings)[0], map(describe, plain_scenes(count, "unmarked")))
    corners = (np.asarray(each.crop(MARK), float).mean((0, 1)) for each in pictures)
    return fmean(min(red, blue) - green > 60 for red, green, blue in corners)


def overfitting(comfy, count, **settings):
    """PSNR to the true pictures of fresh scenes, for the best checkpoint and for the last."""
    write_pictures(comfy.path("input", "few", "x").parent, plain_scenes(6, "few"), _sepia)
    fresh, figures = plain_scenes(count, "fresh"), {}
    for take in ("best", "last"):
        g = Training()
        pictures = g.pictures(comfy, g.train("few", validation=0.5, take=take, **settings)[0], map(describe, fresh))
        figures[take] = fmean(psnr(picture, _sepia(scenes.draw(scene))) for picture, scene in zip(pictures, fresh))
    return figures


def _sepia(image):
    return Image.blend(image, Image.new("RGB", image.size, "#b07030"), 0.3)
