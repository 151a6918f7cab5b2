"""Scenes with planted faults for Check, and an endpoint that tells the truth about a demo picture."""

import base64
import io
from dataclasses import replace
from random import Random

from PIL import Image

from fibo_model.demo.judge import read_scene
from fibo_model.demo.scenes import SIDE, random_scene
from support.changes import changed
from support.endpoint import streamed

# What is done to the picture, and the end of a path that Check must then fault.
FAULTS = {
    "recolour": "shape_and_color", "move": "location", "replace": "]", "remove": "]", "double": "number_of_objects",
}  # fmt: skip


def planted(count, seed="check"):
    """(the caption's scene, the picture's, the fault or None). Shapes don't repeat, so a fault has one path."""
    rng, cases = Random(seed), []
    while len(cases) < count:
        scene, fault = random_scene(rng), [*FAULTS][len(cases) // 2 % len(FAULTS)] if len(cases) % 2 else None
        drawn = changed(scene, "move" if fault == "double" else fault, rng) if fault else scene
        if any(len({thing.shape for thing in each.things}) < len(each.things) for each in (scene, drawn)):
            continue
        if {scene.things[0].color, *(thing.color for thing in drawn.things[:1])} == {"cyan", "blue"}:
            continue  # people call one the other
        cases.append(
            (scene, replace(scene, things=(*scene.things, drawn.things[0])) if fault == "double" else drawn, fault)
        )
    return cases


def truthful(handler):
    """An answer for support.endpoint, from the request's pixels alone."""
    url = handler.server.seen[-1][2]["messages"][-1]["content"][0]["image_url"]["url"]
    scene = read_scene(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).resize((SIDE, SIDE)))
    things = [
        {"name": t.shape, "also_called": "shape", "color": t.color, "place": t.location, "count": 1}
        for t in scene.things
    ]
    streamed({"things": things, "texts": []})(handler)
