"""Captions for the demo's scenes: a plain complete one, and the many ways in which people might write it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from ..caption import LEVELS, CaptionData, tidy
from .scenes import BACKGROUNDS, COLORS, LOCATIONS, SHAPES, Figure, Scene, random_scene

SYNONYMS = {
    "circle": ("ball", "sphere", "disc", "circular", "round"), "square": ("box", "cube", "block"),
    "triangle": ("pyramid", "triangular"), "diamond": ("rhombus", "gem"), "ring": ("donut", "hoop"),
    "red": ("crimson", "scarlet"), "green": ("emerald",), "blue": ("cobalt", "azure"), "yellow": ("golden", "lemon"),
    "orange": ("amber",), "purple": ("violet",), "pink": ("rose", "magenta"), "cyan": ("turquoise", "teal"),
    "small": ("tiny", "little", "very small"), "medium": ("mid-sized", "medium-sized"),
    "large": ("big", "huge", "very large"),
    "black": ("dark", "jet black"), "white": ("bright white",), "gray": ("grey",), "beige": ("cream", "sand"),
    "navy": ("dark blue", "navy blue", "blue"), "mint": ("pale green", "mint green", "green"),
    "studio": ("daylight", "neutral", "bright daylight", "soft studio"),
    "warm": ("golden hour", "sunset", "warm sunset", "candlelight"),
    "cool": ("moonlight", "blue hour", "cool moonlight", "overcast"), "dim": ("low-key", "dusk", "dark", "night"),
    "deep": ("wide", "everything sharp"), "shallow": ("very shallow", "blurred background", "bokeh"),
    "front": ("camera", "frontal"),
}  # fmt: skip
PLACES = {"top": ("top", "upper"), "bottom": ("bottom", "lower"), "center": ("center", "middle", "centre")}
# Where things go when prose doesn't say.
USUAL_PLACES = ("center", "center-left", "center-right")
FILLER = [
    "simple", "glossy", "smooth", "shiny", "plain", "clean", "solid", "soft", "lovely", "matte", "geometric", "minimal",
    "calm", "playful", "bold", "flat", "vivid", "still", "life", "toy", "plastic", "render", "poster", "study", "image",
    "picture", "scene", "shape", "object", "with", "of", "is", "it", "very", "sharp", "standard",
]  # fmt: skip


def article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def describe(scene: Scene) -> CaptionData:
    """The scene's complete caption, in the plainest words."""
    names = [article(f"{thing.color} {thing.shape}") for thing in scene.things]
    return {
        "short_description": f"{listed(names).capitalize()} on {article(scene.background)} background.",
        "objects": [
            {
                "description": article(thing.shape).capitalize(),
                "location": thing.location,
                "relationship": "apart from the others" if len(names) > 1 else "alone",
                "relative_size": thing.size,
                "shape_and_color": f"{thing.color} {thing.shape}",
            }
            for thing in scene.things
        ],
        "background_setting": f"{scene.background} wall",
        "lighting": {"conditions": f"{scene.conditions} light", "direction": f"from the {scene.light}"},
        "aesthetics": {"composition": "grid", "color_scheme": "vivid", "mood_atmosphere": "playful"},
        "photographic_characteristics": {
            "depth_of_field": scene.depth,
            "focus": "sharp",
            "camera_angle": "eye level",
            "lens_focal_length": "standard",
        },
        "style_medium": "3D render",
        "context": "A demo scene",
        "artistic_style": "minimal",
    }


@dataclass
class CaptionedScene:
    """A caption, the scene that it describes, and what its prose claims: (phrase, thing) in order."""

    caption: CaptionData
    scene: Scene
    prose: list[tuple[str, Figure]]


class CaptionSampler:
    """Random captions of a scene: synonyms, fields left out, and prose that an edit has made out of date."""

    def __init__(self, rng: Random, noise: float = 0.03) -> None:
        self.rng, self.noise = rng, noise

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: str) -> str:
        return self.rng.choice(options)

    def word(self, name: str) -> str:
        return self.pick(*SYNONYMS.get(name, (name,))) if self.chance(0.3) else name

    def filler(self) -> str:
        if self.chance(self.noise * 3):  # a word that the tokenizer has never seen
            return "".join(self.rng.choices("eeettaaooiinnsshhrrdlcumwfgypbvk", k=self.rng.randint(2, 8)))
        return self.pick(*FILLER)

    def with_filler(self, phrase: str) -> str:
        words = [self.filler()] * self.chance(self.noise * 3) + [phrase] + [self.filler()] * self.chance(self.noise)
        return " ".join(words) + "." * self.chance(0.15)

    def place(self, name: str) -> str:
        if self.chance(0.55):
            return name
        parts = name.split("-")
        if len(parts) == 2 and "center" in parts and self.chance(0.4):
            parts.remove("center")
        if self.chance(0.1):
            parts.reverse()
        return self.pick("-", " ").join(self.pick(*PLACES.get(part, (part,))) for part in parts)

    def look(self, thing: Figure) -> str:
        return f"{self.word(thing.color)} {self.word(thing.shape)}"

    def stale(self, thing: Figure) -> Figure:
        name, options = self.rng.choice([("color", [*COLORS]), ("shape", SHAPES), ("location", LOCATIONS)])
        return replace(thing, **{name: self.pick(*options)}) if self.chance(0.25) else thing

    def prose(self, things: Sequence[Figure], background: str | None, located: bool) -> list[tuple[str, Figure]]:
        phrases = []
        for thing, usual in zip(things, USUAL_PLACES):
            sized = located and (thing.size != "medium" or self.chance(0.2))
            phrase = article(
                f"{self.word(thing.size)} " * sized + f"{self.filler()} " * self.chance(0.08) + self.look(thing)
            )
            if located:
                phrase += f" {self.pick('at', 'in', 'on')} the {self.place(thing.location)}"
            phrases.append((phrase, thing if located else replace(thing, location=usual, size="medium")))
        if background:
            wall = self.pick("on", "on", "against"), article(self.word(background)), self.pick("background", "wall")
            phrases[-1] = (" ".join((phrases[-1][0], *wall)), phrases[-1][1])
        return phrases

    def object(self, thing: Figure, keep: float) -> dict[str, Any]:
        color, shape = self.word(thing.color), self.word(thing.shape)
        both = self.pick(*[f"{color} {shape}"] * 3, f"{shape}, {color}", article(f"{color} {shape}"))
        description, look = self.rng.choices(
            [
                (article(shape), both),
                (article(self.look(self.stale(thing))), both),
                (article(shape), color),
                (both, ""),
            ],
            (3, 4, 1, 1),
        )[0]
        size = self.word(thing.size) + self.pick("", "", " within frame")
        fields = {
            "description": description if look != both or self.chance(keep) else "",
            "location": self.place(thing.location) + self.pick(*[""] * 9, " foreground", " of the frame"),
            "relationship": self.pick("alone", "apart from the others", "main subject") * self.chance(keep),
            "relative_size": size if thing.size != "medium" or self.chance(0.7) else "",
            "shape_and_color": look,
        }
        if self.chance(self.noise * 3):
            fields["relationship"] = (
                f"{self.pick('left of', 'above', 'near')} the {self.pick(*COLORS)} {self.pick(*SHAPES)}"
            )
        for extra in ("texture", "appearance_details", "orientation"):
            fields[extra] = self.filler() * self.chance(keep / 8)
        return {key: value and self.with_filler(value) for key, value in fields.items()}

    def scene(self) -> Scene:
        """A random scene. Some have the layout that prose without places gets."""
        scene = random_scene(self.rng)
        if self.chance(0.06):
            things = [Figure(thing.shape, thing.color, place) for thing, place in zip(scene.things, USUAL_PLACES)]
            return replace(scene, things=tuple(things))
        return scene

    def caption(self, scene: Scene) -> CaptionedScene:
        keep = self.rng.choice((0.0, 0.2, 0.5, 1.0, 1.0))
        usual = all((t.location, t.size) == (place, "medium") for t, place in zip(scene.things, USUAL_PLACES))
        if self.chance(0.7 if usual else 0.07):
            prose = self.prose(scene.things, scene.background * self.chance(0.85), not usual or self.chance(0.2))
            caption: CaptionData = {}
        else:
            prose, caption = self.structured(scene, keep)
        if prose:
            opening = self.pick(*[""] * 6, "an image of ", "a render showing ")
            caption["short_description"] = opening + listed([phrase for phrase, _ in prose]) + "." * self.chance(0.7)
        if self.chance(0.85):
            level = LEVELS[-1] if self.chance(0.9) else self.pick(*LEVELS)
            caption.setdefault("aesthetics", {}).update(preference_score=level, aesthetic_score=level)
        return CaptionedScene(tidy(caption), scene, prose)

    def structured(self, scene: Scene, keep: float) -> tuple[list[tuple[str, Figure]], CaptionData]:
        def maybe(phrase: str, probability: float = keep) -> str:
            return self.with_filler(phrase) if self.chance(probability) else ""

        caption: CaptionData = describe(scene) | {"short_description": ""}
        for section in (caption["aesthetics"], caption["photographic_characteristics"], caption):
            for key, value in section.items():
                if isinstance(value, str) and value:
                    section[key] = maybe(self.filler() if self.chance(0.3) else value)
        if self.chance(0.1):
            caption["style_medium"] = self.pick("photograph", "digital illustration", "oil painting")
        if self.chance(0.1):
            caption["aesthetics"]["color_scheme"] = listed(self.rng.sample([*COLORS], 2))
        caption["objects"] = [self.object(thing, keep) for thing in scene.things]
        wall = self.word(scene.background)
        wall = self.pick(wall, f"{wall} wall", f"{wall} background", f"a plain {wall} background", f"{wall} backdrop")
        caption["background_setting"] = maybe(wall, 0.94)
        light = self.word("front") if scene.light == "front" else self.place(scene.light)
        side = {"top": "above", "bottom": "below"}.get(scene.light, f"the {light}")
        caption["lighting"] = {
            "conditions": maybe(self.word(scene.conditions) + self.pick("", " light", " lighting"), 0.85),
            "direction": maybe(self.pick(light, f"from the {light}", f"from {side}", f"lit from {side}"), 0.85),
            "shadows": maybe(self.pick("soft", "cast on the wall"), keep / 3),
        }
        caption["photographic_characteristics"]["depth_of_field"] = maybe(self.word(scene.depth), 0.75)
        if not self.chance(keep):
            return [], caption
        outdated = caption["background_setting"] and self.chance(0.15)
        background = self.pick(*BACKGROUNDS) if outdated else scene.background * self.chance(0.8)
        return self.prose([self.stale(thing) for thing in scene.things], background, self.chance(0.15)), caption
