"""Redraw, boxes, upscaling and extending on unseen demo scenes, through the nodes of a running ComfyUI.

The tests take a few scenes, and benchmarks/regions.py takes the numbers that the manual gives.
"""

import json
from collections import Counter
from random import Random
from statistics import mean

import numpy as np

from fibo_model.caption.boxes import Box
from fibo_model.demo.scenes import SIDE, random_scene
from fibo_model.demo.wording import describe
from support.changes import changed, edits, shows
from support.figures import figures_in, true_box
from support.graphs import TextToImage

VAGUE = ("somewhere on the wall", "in the scene", "")


class Rendered(TextToImage):
    """A demo scene as KSampler draws it, and nodes that work on it."""

    def __init__(self, scene, seed):
        super().__init__("demo", describe(scene))
        latent = self.sampler(self.model, self.text[0], self.text[1], self.empty(SIDE, SIDE), 8, 1, seed)
        self.image = self.VAEDecode(samples=latent, vae=self.vae)[0]
        self.parts = {"model": self.model, "clip": self.clip, "vae": self.vae}

    def redraw(self, after, before=None, image=None, **options):
        captions = {"caption": json.dumps(after), "before": json.dumps(before) if before else self.caption}
        return self.FiboRedraw(**self.parts, image=image or self.image, **captions, seed=1000, **options)

    def box(self, box):
        return self.PrimitiveBoundingBox(**box._asdict())[0]

    def pictures(self, comfy, *images, masks=()):
        shown = [self.PreviewImage(images=each) for each in images] + [self.MaskPreview(mask=each) for each in masks]
        outputs = comfy.run(self)
        return [comfy.pictures(outputs[node])[0] for node in shown]


def decibels(a, b, where):
    return float(10 * np.log10(255**2 / max(((np.asarray(a, float) - np.asarray(b))[where] ** 2).mean(), 1e-6)))


def redraws(comfy, count, seed="redraws", **options):
    made, shares, nearness, stray = [], [], [], 0
    for number, (_, scene, after) in enumerate(edits(count, seed)):
        g = Rendered(scene, number)
        exact, fast = (g.redraw(describe(after), fast=fast, **options) for fast in (False, True))
        old, new, quick, mask = g.pictures(comfy, g.image, exact[0], fast[0], masks=[exact[1]])
        inside = np.asarray(mask)[..., 0] > 0
        stray += sum(int((np.asarray(each) != np.asarray(old))[~inside].sum()) for each in (new, quick))
        made.append((shows(new, after), shows(quick, after)))
        shares.append(inside.mean())
        nearness.append(decibels(new, quick, inside))
    rates = dict(zip(("made", "made, fast"), map(mean, zip(*made))))
    return rates | {"changed outside": stray, "mask": mean(shares), "dB": mean(nearness), "least dB": min(nearness)}


def finding(comfy, count, vague, seed="finding"):
    """The share of objects whose found box has an IoU of 0.7 or more."""
    rng, overlaps = Random(f"{seed} {vague}"), []
    for number in range(count):
        g = Rendered(scene := random_scene(rng), number)
        caption = describe(scene)
        for thing in caption["objects"] if vague else ():
            thing["location"] = rng.choice(VAGUE)
        node = g.FiboFind(**g.parts, image=g.image, caption=json.dumps(caption))
        [found] = comfy.run(g)[node]["fibo_report"][0]["found"]
        for index, thing in enumerate(scene.things):
            box = Box.from_shares(found.get(f"objects[{index}]", (0, 0, 0, 0)), Box(0, 0, SIDE, SIDE))
            overlaps.append(box.iou(true_box(thing)))
    return {"objects": len(overlaps), "found": mean(each >= 0.7 for each in overlaps), "IoU": mean(overlaps)}


def free_box(rng, scene, size=None):
    """Anywhere that it covers no object, or None."""
    for _ in range(200):
        width = rng.randint(32, 112)
        width, height = size or (width, round(width * rng.uniform(0.8, 1.25)))
        box = Box(rng.randint(0, SIDE - width), rng.randint(0, SIDE - height), width, height)
        if not any((box.padded(4) & true_box(thing)).area for thing in scene.things):
            return box
    return None


def held(**boxes):
    """As the editor would send them."""
    return json.dumps({"boxes": {path: box.shares(Box(0, 0, SIDE, SIDE)) for path, box in boxes.items()}})


def placing(comfy, count, seed="placing"):
    rng, overlaps, right = Random(seed), [], []
    for number in range(count):
        scene = random_scene(rng)
        g, after, box = Rendered(scene, number), changed(scene, "add", rng), free_box(rng, scene)
        node = g.redraw(describe(after), hold=held(**{f"objects[{len(scene.things)}]": box}))
        [picture] = g.pictures(comfy, node[0])
        seen = max(figures_in(picture, scene), key=lambda each: each.box.iou(box))
        overlaps.append(seen.box.iou(box))
        right.append(seen[:2] == (after.things[-1].shape, after.things[-1].color) and overlaps[-1] > 0)
    return {"IoU": mean(overlaps), "right": mean(right)}


def moving(comfy, count, seed="moving"):
    """Over the object's own pixels, where the judge sees it before and after."""
    rng, nearness, kept = Random(seed), [], []
    while len(nearness) < count:
        g = Rendered(scene := random_scene(rng), len(nearness))
        node = g.FiboFind(**g.parts, image=g.image, caption=g.caption)
        old = Box.from_shares(comfy.run(g)[node]["fibo_report"][0]["found"][0]["objects[0]"], Box(0, 0, SIDE, SIDE))
        if not (new := free_box(rng, scene, old[2:])):
            continue
        before, after = g.pictures(comfy, g.image, g.redraw(describe(scene), hold=held(**{"objects[0]": new}))[0])
        own = max(figures_in(before, scene), key=lambda each: each.box.iou(old)).mask[old.slices]
        a, b = (np.asarray(image)[box.slices[1:]] for image, box in ((before, old), (after, new)))
        nearness.append(decibels(a, b, own))
        kept.append(gained_or_lost(before, after, scene) == 0)
    return {"dB": mean(nearness), "least dB": min(nearness), "same objects": mean(kept)}


def gained_or_lost(before, after, scene, scale=1):
    old, new = (Counter(seen.color for seen in figures_in(*each)) for each in ((before, scene), (after, scene, scale)))
    return (old - new).total() + (new - old).total()


def enlarging(comfy, count, scale=4, seed="enlarging"):
    rng, upscaled, extended, touched = Random(seed), 0, 0, 0
    for number in range(count):
        g = Rendered(scene := random_scene(rng), number)
        picture = g.parts | {"image": g.image, "caption": g.caption}
        picture["bboxes"] = g.FiboFind(**picture)[1]
        nodes = g.FiboUpscale(**picture, scale=scale), g.FiboExtend(**picture, aspect="16:9")
        old, large, wide = g.pictures(comfy, g.image, *(node[0] for node in nodes))
        assert (large.size, wide.size) == ((scale * SIDE,) * 2, (455, SIDE))
        upscaled += gained_or_lost(old, large, scene, scale)
        extended += gained_or_lost(old, wide, scene)
        touched += int((np.asarray(wide)[:, 100:356] != np.asarray(old)).sum())
    return {"gained or lost, upscaled": upscaled, "gained or lost, extended": extended, "original touched": touched}
