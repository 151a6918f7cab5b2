"""The caption that FIBO was trained on. Field order is wire order.

The models describe a complete caption. Captions in use may be partial and may have keys of their own, so they travel
as plain dicts (`CaptionData`), ordered and checked against these models.
"""

import json
import re
from bisect import bisect_right
from functools import cache
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field

CaptionData = dict[str, Any]
Level = Literal["very low", "low", "medium", "high", "very high"]
LEVELS: tuple[str, ...] = get_args(Level)

# Where each level above the lowest begins: LAION's aesthetic predictor, and PickScore divided by 26.
THRESHOLDS = {"preference_score": (0.78, 0.82, 0.87, 0.91), "aesthetic_score": (5.5, 6, 7, 7.6)}
# The caption's lists, and the fields that say which thing an item is.
LISTS = {"objects": ("description", "shape_and_color"), "text_render": ("text",)}

AttributePath = tuple[str | int, ...]


def format_path(path: AttributePath) -> str:
    """As `objects[0].location`. A key that isn't a plain word is quoted in brackets."""
    steps = (f".{step}" if re.fullmatch(r"[^\W\d]\w*", str(step)) else f"[{json.dumps(step)}]" for step in path)
    return "".join(steps).removeprefix(".")


def level_of(score: str, value: float) -> str:
    return LEVELS[bisect_right(THRESHOLDS[score], value)]


def _options(text: str) -> list[str]:
    """Values for the editor to suggest."""
    return text.split("; ")


PLACES = _options(
    "top-left; top-center; top-right; center-left; center; center-right; bottom-left; bottom-center; bottom-right"
)


class Section(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class SceneObject(Section):
    description: str = Field(description="What it is, in a sentence or two.")
    location: str = Field(description="Where it is in the frame, in words: 'bottom-left foreground'.", examples=PLACES)
    relationship: str = Field(
        description="How it relates to the other objects.",
        examples=_options("the main subject; in front of the others; behind the main subject; beside the main subject"),
    )
    relative_size: str = Field(
        description="How much of the frame it fills.",
        examples=_options("very small; small; medium; large within frame; very large"),
    )
    shape_and_color: str = Field(description="Its outline and main colours.")
    texture: str | None = Field(
        None,
        description="What its surface is like.",
        examples=_options(
            "smooth and glossy; matte; brushed metal; rough and weathered; soft fur; woven fabric; translucent glass"
        ),
    )
    appearance_details: str | None = Field(None, description="Anything else that can be seen of it.")
    number_of_objects: int | None = Field(None, description="How many, if this is a group.")
    pose: str | None = Field(
        None,
        description="A person's or animal's posture.",
        examples=_options("standing upright; seated; walking; leaning forward; lying down"),
    )
    expression: str | None = Field(
        None,
        description="The look on the face.",
        examples=_options("calm; smiling warmly; laughing; serious; surprised"),
    )
    clothing: str | None = Field(
        None,
        description="What is worn.",
        examples=_options("casual T-shirt and jeans; tailored suit; flowing dress; winter coat"),
    )
    action: str | None = Field(
        None,
        description="What is being done.",
        examples=_options("standing still; looking at the camera; running; reading"),
    )
    gender: str | None = Field(
        None, description="A person's apparent gender.", examples=_options("female; male; androgynous")
    )
    skin_tone_and_texture: str | None = Field(
        None,
        description="A person's skin.",
        examples=_options("fair, freckled; olive, smooth; warm brown, smooth; deep brown, luminous; weathered, lined"),
    )
    orientation: str | None = Field(
        None,
        description="Which way it faces or leans.",
        examples=_options("upright; facing the camera; facing left; facing right; seen from behind"),
    )


class Lighting(Section):
    conditions: str = Field(
        description="The kind of light: daylight, studio, golden hour.",
        examples=_options(
            "bright daylight; overcast; golden hour; blue hour; studio lighting; candlelight; moonlight; neon lights"
        ),
    )
    direction: str = Field(
        description="Where the light comes from.",
        examples=_options(
            "from the front; from the left; from the right; from the top; backlit; diffused from all sides"
        ),
    )
    shadows: str | None = Field(
        None,
        description="How the shadows fall.",
        examples=_options("soft, diffused shadows; hard, crisp shadows; long shadows; almost no shadows"),
    )


class Aesthetics(Section):
    composition: str = Field(
        description="How the frame is arranged.",
        examples=_options("centered; rule of thirds; symmetrical; leading lines; close-up; generous negative space"),
    )
    color_scheme: str = Field(
        description="The palette.",
        examples=_options(
            "warm gold, orange and brown; cool navy, blue and silver; teal and orange; "
            "pastel pink, lavender and ivory; earthy olive, tan and sienna; "
            "vivid magenta, cyan and yellow; mono black, gray and white"
        ),
    )
    mood_atmosphere: str = Field(
        description="The feeling of the image.",
        examples=_options("calm and serene; joyful; dramatic; mysterious; nostalgic; elegant"),
    )
    preference_score: Level = Field(description="How much people would like it. Very high if not set.")
    aesthetic_score: Level = Field(description="How beautiful it is. Very high if not set.")


class PhotographicCharacteristics(Section):
    depth_of_field: str = Field(
        description="How much of the scene is sharp.", examples=_options("very shallow; shallow; medium; deep")
    )
    focus: str = Field(
        description="What is in focus, and how crisply.",
        examples=_options("sharp focus on subject; sharp throughout; soft focus; motion blur"),
    )
    camera_angle: str = Field(
        description="Where the camera looks from.",
        examples=_options("overhead; high angle; eye level; low angle; worm's-eye view"),
    )
    lens_focal_length: str = Field(
        description="The lens: wide, standard, 85 mm, macro.",
        examples=_options("16mm ultra-wide; 28mm wide-angle; 50mm standard; 85mm portrait; 200mm telephoto"),
    )


class TextRender(Section):
    text: str = Field(description="The exact words to draw.")
    location: str = Field(description="Where the words are in the frame.", examples=PLACES)
    size: str = Field(
        description="How large the words are.", examples=_options("very small; small; medium; large; very large")
    )
    color: str = Field(description="The colour of the letters.", examples=_options("white; black; gold; red"))
    font: str = Field(
        description="The style of the letters.",
        examples=_options("bold sans-serif; elegant serif; handwritten script; neon tubing; typewriter"),
    )
    appearance_details: str | None = Field(None, description="Anything else about how the words look.")


class Caption(Section):
    short_description: str = Field(description="The whole image in a few sentences.")
    objects: list[SceneObject] = Field(description="The main things and people, most important first.")
    background_setting: str = Field(
        description="The place, and what is behind the objects.",
        examples=_options("a plain white studio backdrop; a busy city street; a misty forest; a sunlit interior"),
    )
    lighting: Lighting = Field(description="Light and shadow.")
    aesthetics: Aesthetics = Field(description="Composition, colour and mood.")
    photographic_characteristics: PhotographicCharacteristics | None = Field(None, description="Camera and lens.")
    style_medium: str = Field(
        description="What it is made as: photograph, oil painting, 3D render.",
        examples=_options("photograph; digital illustration; 3D render; oil painting; watercolor; pencil sketch"),
    )
    text_render: list[TextRender] = Field(description="Words that appear in the image.")
    context: str = Field(
        description="What the image is for, or where it would be seen.",
        examples=_options(
            "a product advertisement; a magazine editorial; a film still; a children's book illustration"
        ),
    )
    artistic_style: str = Field(
        description="The style, in a few words.",
        examples=_options("realistic; cinematic; minimalist; surreal; impressionist; anime"),
    )
    edit_instruction: str | None = Field(None, description="For the Edit models: the change to make.")


class Slot(NamedTuple):
    """What a field holds: a plain value (no section), a section, or a list of sections."""

    section: type[Section] | None
    many: bool


@cache
def slots(section: type[Section]) -> dict[str, Slot]:
    found = {}
    for name, field in section.model_fields.items():
        options = (field.annotation, *get_args(field.annotation))
        inner = next((t for t in options if t in Section.__subclasses__()), None)
        found[name] = Slot(inner, get_origin(field.annotation) is list)
    return found
