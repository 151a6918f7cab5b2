"""What people ask of the demo's scenes: ideas, and changes. These are the rules that teach the demo writer."""

from dataclasses import replace
from random import Random
from typing import Any

from ..caption import CaptionData
from ..training.writers.teachers import Edit, Teacher
from .scenes import BACKGROUNDS, COLORS, DEPTHS, LIGHTS, LOCATIONS, RADII, SHAPES, TINTS, Figure, Scene
from .wording import FILLER, PLACES, SYNONYMS, USUAL_PLACES, article, describe, listed

WALLS = {name: [word for word in SYNONYMS[name] if word not in ("dark", "blue", "green")] for name in BACKGROUNDS}
SETTINGS: dict[str, Any] = {"background": BACKGROUNDS, "light": LIGHTS, "conditions": TINTS, "depth": DEPTHS}
FEATURES: dict[str, Any] = {"color": COLORS, "shape": SHAPES, "location": LOCATIONS, "size": RADII}
CHANGES = ("color", "color", "shape", "location", "size", "remove", "add", "background", "light", "conditions", "depth")
TRIES = 3  # for a change that is to one thing
# Where only the shape tells, this share of the changes is to the first of SHAPES that is there. If each is as likely,
# nothing but the whole skill lowers the loss, and a small model may never find it.
FAVOURED = 0.75
WORDINGS = {
    "color": ("make the {} {}", "paint the {} {}", "turn the {} {}", "the {} should be {}", "change the {} to {}"),
    "shape": ("turn the {} into {}", "replace the {} with {}", "make the {} {}", "change the {} to {}"),
    "location": ("move the {} to the {}", "put the {} in the {}", "put the {} at the {}"),
    "size": ("make the {} {}", "the {} should be {}"),
    "remove": ("remove the {}", "delete the {}", "take away the {}", "no {}"),
    "add": ("add {}", "put {}", "also {}"),
    "background": ("make the background {}", "make the wall {}", "change the background to {}", "{} background"),
    "light": ("light it from the {}", "light from the {}", "move the light to the {}"),
    "conditions": ("make the light {}", "{} light", "make it {}", "change the lighting to {}"),
    "depth": ("{} depth of field", "make the focus {}"),
}


def scene_in(caption: CaptionData) -> Scene:
    """The inverse of `describe`."""
    things = []
    for each in caption["objects"]:
        color, shape = each["shape_and_color"].split()
        things.append(Figure(shape, color, each["location"], each["relative_size"]))
    light, depth = caption["lighting"], caption["photographic_characteristics"]["depth_of_field"]
    words = caption["background_setting"].split()[0], light["direction"].split()[-1], light["conditions"].split()[0]
    return Scene(tuple(things), *words, depth)


class Asker:
    """Random requests. Each comes with what it states, so that an answer can be marked."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng

    def _word(self, name: str) -> str:
        others = WALLS.get(name) or [
            word for word in SYNONYMS.get(name, ()) if word not in ("circular", "round", "triangular")
        ]
        return self.rng.choice(others) if others and name not in DEPTHS and self.rng.random() < 0.15 else name

    def _place(self, name: str) -> str:
        if self.rng.random() < 0.5:
            return name
        parts = [part for part in name.split("-") if part != "center" or name == "center"]
        return " ".join(
            self.rng.choice(PLACES.get(part, (part,))) if len(parts) > 1 or name == "center" else part for part in parts
        )

    def _thing(self, thing: Figure, chances: tuple[float, float, float]) -> tuple[str, dict[str, str]]:
        stated = {"shape": thing.shape}
        stated |= {
            name: getattr(thing, name)
            for name, p in zip(("size", "color", "location"), chances)
            if self.rng.random() < p
        }
        words = [self._word(stated[name]) for name in ("size", "color", "shape") if name in stated]
        if self.rng.random() < 0.08:
            words.insert(0, self.rng.choice(FILLER[:12]))
        place = f" {self.rng.choice(('in', 'at', 'on'))} the {self._place(thing.location)}" * ("location" in stated)
        return article(" ".join(words)) + place, stated

    def idea(self, scene: Scene) -> tuple[str, list[dict[str, str]], dict[str, str]]:
        """Its text, what it says of each thing, and what of the setting."""
        rng = self.rng
        things = [self._thing(thing, (0.35, 0.9, 0.5)) for thing in scene.things]
        chances = {"background": 0.65, "conditions": 0.25, "light": 0.2, "depth": 0.08}
        setting = {name: getattr(scene, name) for name, chance in chances.items() if rng.random() < chance}
        wall = f"{article(self._word(scene.background))} {rng.choice(('background', 'wall'))}"
        endings = {
            "background": f" {rng.choice(('on', 'on', 'against'))} {wall}",
            "conditions": f"{rng.choice((',', ' in'))} {self._word(scene.conditions)} light",
            "light": f", lit from the {self._place(scene.light)}",
            "depth": f", {scene.depth} focus",
        }
        text = rng.choice(("",) * 6 + ("a picture of ", "a photo of ", "draw ")) + listed(
            [words for words, _ in things]
        )
        return self._typed(text + "".join(endings[name] for name in setting)), [each for _, each in things], setting

    def _typed(self, text: str) -> str:
        return text.capitalize() + "." * self.rng.randint(0, 1) if self.rng.random() < 0.2 else text

    def change(self, scene: Scene, meant: Figure | None = None) -> tuple[str, Scene]:
        """An instruction, and the scene after it. If it is about one of the things, that is `meant`, or any."""
        rng, things = self.rng, [*scene.things]
        kind, index = rng.choice(CHANGES), things.index(meant) if meant else rng.randrange(len(things))
        thing, others = things[index], things[:index] + things[index + 1 :]
        free = [place for place in LOCATIONS if place not in {each.location for each in things}]
        is_alone = all(each.shape != thing.shape for each in others)
        name = f"{thing.color} " * (not is_alone or rng.random() < 0.4) + thing.shape
        has_twin = any((each.shape, each.color) == (thing.shape, thing.color) for each in others)
        if (has_twin and kind in (*FEATURES, "remove")) or (kind, len(things)) in (("remove", 1), ("add", 3)):
            return self.change(scene, meant)
        wording = rng.choice(WORDINGS[kind])
        if kind in SETTINGS:
            value = rng.choice([each for each in SETTINGS[kind] if each != getattr(scene, kind)])
            words = self._place(value) if kind == "light" else self._word(value)
            return self._typed(wording.format(words)), replace(scene, **{kind: value})
        if kind == "remove":
            return self._typed(wording.format(name)), replace(scene, things=tuple(others))
        if kind == "add":
            new = Figure(rng.choice(SHAPES), rng.choice([*COLORS]), rng.choice(free), rng.choice([*RADII]))
            words, stated = self._thing(new, (0.4, 1, 1))
            return self._typed(wording.format(words)), replace(
                scene, things=(*things, replace(new, size=stated.get("size", "medium")))
            )
        value = rng.choice(
            [each for each in (free if kind == "location" else FEATURES[kind]) if each != getattr(thing, kind)]
        )
        words = self._place(value) if kind == "location" else self._word(value)
        things[index] = replace(thing, **{kind: value})
        return self._typed(wording.format(name, article(words) if kind == "shape" else words)), replace(
            scene, things=tuple(things)
        )


def in_reading_order(scene: Scene) -> Scene:
    """A picture doesn't show in which order its things were named."""
    return replace(scene, things=tuple(sorted(scene.things, key=lambda thing: LOCATIONS.index(thing.location))))


def _shuffled(scene: Scene, rng: Random) -> Scene:
    return replace(scene, things=tuple(rng.sample(scene.things, len(scene.things))))


class SceneTeacher(Teacher):
    """The hardest part of a change is to tell which thing is meant, so most changes ask for that.

    In the share `one_shape` of them only the colour tells, and in the share `one_color` only the shape. What an idea
    leaves open gets the usual value: a guess's gradient would drown that of the few tokens which name the thing.
    """

    def __init__(self, one_shape: float = 0, one_color: float = 0) -> None:
        super().__init__()
        self.one_shape, self.one_color = one_shape, one_color
        self.identity = f"the demo's rules, {one_shape}, {one_color}"

    def idea(self, caption: CaptionData, rng: Random) -> tuple[str, CaptionData]:
        text, things, setting = Asker(rng).idea(_shuffled(scene_in(caption), rng))
        taken = {each.get("location") for each in things}
        free = (place for place in (*USUAL_PLACES, *LOCATIONS) if place not in taken)
        placed = (each | {"location": each.get("location") or next(free)} for each in things)
        return text, describe(Scene(tuple(Figure(**{"color": "red"} | each) for each in placed), **setting))

    def edit(self, caption: CaptionData, rng: Random, of_picture: bool = False) -> Edit:
        scene = scene_in(caption) if of_picture else _shuffled(scene_in(caption), rng)
        chance = rng.random() if self.one_shape + self.one_color and not of_picture else 1
        meant = None
        if chance < self.one_shape:
            looks = zip(rng.sample([*COLORS], rng.choice((2, 3, 3))), rng.sample(LOCATIONS, 3))
            things = (Figure(scene.things[0].shape, *look, rng.choice([*RADII])) for look in looks)
            scene = replace(scene, things=tuple(things))
        elif chance < self.one_shape + self.one_color:
            forms = zip(rng.sample(SHAPES, rng.choice((2, 2, 3))), rng.sample(LOCATIONS, 3))
            things = (Figure(shape, scene.things[0].color, at, rng.choice([*RADII])) for shape, at in forms)
            scene = replace(scene, things=tuple(things))
            if rng.random() < FAVOURED:
                meant = min(scene.things, key=lambda thing: SHAPES.index(thing.shape))
        for _ in range(TRIES):
            instruction, after = Asker(rng).change(scene, meant)
            if set(scene.things) - set(after.things):
                break
        return Edit(describe(scene), instruction, describe(after))
