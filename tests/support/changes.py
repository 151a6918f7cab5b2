"""Demo scenes with one change each, and whether a picture shows a scene."""

from dataclasses import replace
from random import Random

from fibo_model.demo.judge import marks
from fibo_model.demo.scenes import COLORS, LOCATIONS, RADII, SHAPES, Figure, random_scene

KINDS = ("recolour", "replace", "resize", "move", "add", "remove")


def changed(scene, kind, rng):
    """The change is to the first thing, or adds one."""
    first, *others = scene.things
    free = [place for place in LOCATIONS if place not in {thing.location for thing in scene.things}]
    if kind == "add":
        new = Figure(rng.choice(SHAPES), rng.choice([*COLORS]), rng.choice(free), rng.choice([*RADII]))
        return replace(scene, things=(*scene.things, new))
    if kind == "remove":
        return replace(scene, things=tuple(others))
    name, options = dict(zip(KINDS, {"color": COLORS, "shape": SHAPES, "size": RADII, "location": free}.items()))[kind]
    value = rng.choice([option for option in options if option != getattr(first, name)])
    return replace(scene, things=(replace(first, **{name: value}), *others))


def edits(count, seed):
    """(kind, before, after), with the one to three things that the demo model knows."""
    rng, found = Random(seed), []
    while len(found) < count:
        kind, scene = KINDS[len(found) % len(KINDS)], random_scene(rng)
        if 1 <= len((after := changed(scene, kind, rng)).things) <= 3:
            found.append((kind, scene, after))
    return found


def shows(image, scene):
    return all(marks(image, scene).values())
