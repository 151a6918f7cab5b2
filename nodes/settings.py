"""Widgets made from the trainer's settings, so that nodes and config files can't disagree."""

from collections.abc import Collection, Iterable
from typing import Any, get_args

from comfy_api.latest import io

from ..fibo_model.training.config import Settings

MULTILINE = ("sample_caption", "constants", "exclude")


def widgets(
    settings: type[Settings], names: Iterable[str] = (), at_first_sight: Collection[str] | None = None
) -> list[Any]:
    """All are optional, so an API request gives only what it changes. With `at_first_sight`, the rest is folded.

    A workflow stores values by their order, so a released node names its own, and new ones go last.
    """
    made = []
    for name in names or settings.model_fields:
        field = settings.model_fields[name]
        advanced = at_first_sight is not None and name not in at_first_sight
        common = {"default": field.default, "tooltip": field.description, "optional": True, "advanced": advanced}
        limits = {
            key: getattr(m, key) for m in field.metadata for key in ("ge", "le", "multiple_of") if hasattr(m, key)
        }
        bounds = {"min": limits.get("ge"), "max": limits.get("le")}
        if field.annotation is bool:
            made.append(io.Boolean.Input(name, **common))
        elif field.annotation is int:
            # The frontend would otherwise give a seed a new value after each run, and a stopped run couldn't resume.
            fixed = {"control_after_generate": False} if name == "seed" else {}
            made.append(io.Int.Input(name, **common, **bounds, **fixed, step=limits.get("multiple_of", 1)))
        elif field.annotation is float:
            made.append(io.Float.Input(name, **common, **bounds, step=1e-6 if 0 < field.default < 0.01 else 0.01))
        elif field.annotation is str:
            made.append(io.String.Input(name, **common, multiline=name in MULTILINE))
        else:
            made.append(io.Combo.Input(name, [*get_args(field.annotation)], **common))
    return made
