"""Marking a writer on requests about the demo's scenes."""

from random import Random
from statistics import fmean

from fibo_model.caption import tidy, with_scores
from fibo_model.caption.paths import list_in
from fibo_model.demo.requests import Asker
from fibo_model.demo.scenes import draw, random_scene
from fibo_model.demo.wording import describe
from fibo_model.errors import FiboError
from fibo_model.expand.operations import write_caption
from fibo_model.expand.request import Request

SETTINGS = {
    "background": lambda caption: caption["background_setting"].split()[0],
    "conditions": lambda caption: caption["lighting"]["conditions"].split()[0],
    "light": lambda caption: caption["lighting"]["direction"].split()[-1],
    "depth": lambda caption: caption["photographic_characteristics"]["depth_of_field"],
}


def things_in(caption):
    return [
        dict(
            zip(("color", "shape"), each["shape_and_color"].split()),
            location=each["location"],
            size=each["relative_size"],
        )
        for each in list_in(caption, "objects")
    ]


def keeps(caption, things, setting):
    """Whether it has just those things, in their order, with all that was stated."""
    written = things_in(caption)
    has_things = len(written) == len(things) and all(a.items() <= b.items() for a, b in zip(things, written))
    return has_things and all(SETTINGS[name](caption) == value for name, value in setting.items())


def generate(writer, scene, rng):
    idea, *stated = Asker(rng).idea(scene)
    return keeps(write_caption(writer, Request("generate", idea, seed=rng.getrandbits(32))).caption, *stated)


def refine(writer, scene, rng):
    instruction, after = Asker(rng).change(scene)
    request = Request("refine", instruction, with_scores(describe(scene)), seed=rng.getrandbits(32))
    return write_caption(writer, request).caption == tidy(with_scores(describe(after)))


def inspire(writer, scene, rng):
    caption = write_caption(writer, Request("inspire", images=(draw(scene),), seed=rng.getrandbits(32))).caption
    seen = sorted((each["color"], each["shape"], each["location"]) for each in things_in(caption))
    return seen == sorted((each.color, each.shape, each.location) for each in scene.things)


def share_right(writer, task, count):
    rng = Random(f"unseen {task.__name__}")

    def is_right():
        own = Random(rng.random())
        try:
            return task(writer, random_scene(own), own)
        except (FiboError, LookupError):
            return False

    return fmean(is_right() for _ in range(count))
