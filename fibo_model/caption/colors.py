"""Words for colours. FIBO learned words, so a hex value is given its nearest name as well."""

import re
from collections import Counter
from typing import Any

import numpy as np
from PIL import Image

# Each with its sRGB value, and the basic colours that a viewer might call it.
NAMES = {
    "black": ("0a0a0a", "black"), "charcoal": ("36393d", "gray black"), "gray": ("808080", "gray"),
    "silver": ("c0c0c4", "gray white"), "white": ("fcfcfc", "white"), "ivory": ("fffaea", "white"),
    "cream": ("f6e9c6", "white yellow"), "beige": ("dec8a8", "brown white"), "tan": ("c49a6c", "brown"),
    "brown": ("7a4a24", "brown"), "dark brown": ("42291a", "brown black"), "rust": ("b0481c", "orange brown red"),
    "terracotta": ("cc6a4a", "orange brown"), "burgundy": ("76142c", "red purple"), "crimson": ("b8102e", "red"),
    "red": ("e62224", "red"), "coral": ("fa7a60", "orange pink red"), "peach": ("fcc4a0", "orange pink"),
    "orange": ("fa7e14", "orange"), "amber": ("fcb414", "orange yellow"), "gold": ("d4ac34", "yellow"),
    "yellow": ("fae028", "yellow"), "pale yellow": ("fcf4a0", "yellow"), "olive": ("74782c", "green"),
    "lime": ("98dc30", "green"), "green": ("2eaa44", "green"), "dark green": ("185028", "green"),
    "sage": ("9cb08c", "green gray"), "mint": ("a8e6c4", "green cyan"), "emerald": ("109c6c", "green"),
    "teal": ("10787a", "green cyan blue"), "turquoise": ("38d4c4", "cyan blue green"), "cyan": ("20ccec", "cyan blue"),
    "pale blue": ("c0dcf4", "blue"), "sky blue": ("70b8f0", "blue cyan"), "slate blue": ("587090", "blue gray"),
    "blue": ("2468e4", "blue"), "cobalt": ("1038c0", "blue"), "navy": ("162454", "blue"),
    "indigo": ("44248c", "blue purple"), "purple": ("8834c4", "purple"), "plum": ("6c2c60", "purple"),
    "lavender": ("bca8e8", "purple"), "magenta": ("dc24b4", "pink purple"), "hot pink": ("fa3c8c", "pink"),
    "pink": ("fa8cbc", "pink"), "pale pink": ("fcd4dc", "pink"), "mauve": ("b0809c", "purple pink"),
}  # fmt: skip
SYNONYMS = {"grey": "gray", "golden": "gold", "violet": "purple", "scarlet": "red", "maroon": "burgundy"}
BASIC = tuple(dict.fromkeys(word for _, basics in NAMES.values() for word in basics.split()))
_BARE_HEX = re.compile(r"(?<![\w&(])#([0-9a-fA-F]{6})\b")
# From linear sRGB to cone responses, and from their cube roots to Oklab, in which distances are as the eye sees them.
_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
HUE_WEIGHT = np.array([1, 2, 2])  # a name suits a lighter shade of itself better than another hue


def _oklab(digits: str) -> Any:
    linear = (np.array([*bytes.fromhex(digits)]) / 255) ** 2.2
    return HUE_WEIGHT * (_OKLAB @ np.cbrt(_CONES @ linear))


def nearest_name(digits: str) -> str:
    wanted = _oklab(digits)
    return min(NAMES, key=lambda name: float(np.linalg.norm(_oklab(NAMES[name][0]) - wanted)))


def with_color_names(text: str) -> str:
    """`#0F766E` becomes `teal (#0F766E)`. One that is in brackets already has its name."""
    return _BARE_HEX.sub(lambda match: f"{nearest_name(match[1])} ({match[0]})", text)


def basic_colors(text: str) -> set[str]:
    """Those that the colours named in a text might be called."""
    words = (SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+", with_color_names(text).lower()))
    return {basic for word in words if word in NAMES for basic in NAMES[word][1].split()}


def palette_of(image: Image.Image, count: int = 5) -> str:
    """Its main colours, the commonest first, with one of each name."""
    small = image.convert("RGB").resize((96, 96), Image.Resampling.NEAREST).quantize(2 * count, kmeans=2).convert("RGB")
    named: dict[str, str] = {}
    for digits, _ in Counter(re.findall("......", small.tobytes().hex().upper())).most_common():
        named.setdefault(nearest_name(digits), digits)
    return ", ".join(f"{name} (#{digits})" for name, digits in [*named.items()][:count])
