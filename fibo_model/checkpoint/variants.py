"""Bria's variants of the model, and how each is sampled. Their weights look alike, so the name must tell."""

import re
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from . import scheduler
from .files import read_json
from .locate import INDEX, model_name
from .scheduler import SchedulerConfig, scheduler_config

# In the index of a folder that we wrote, and in the config of a transformer that we converted.
DEFAULTS_KEY, SCHEDULER_KEY = "_fibo_defaults", "_fibo_scheduler"


@dataclass(frozen=True)
class Defaults:
    """How a model is meant to be sampled."""

    steps: int = 50
    cfg: float = 5.0
    size: int = 1024
    resizes_reference: bool = False  # to the output's size
    assumed: bool = False  # nothing said which variant this is
    scheduler: SchedulerConfig = field(default_factory=SchedulerConfig)

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "scheduler"}


# By their names under huggingface.co/briaai.
VARIANTS = {
    "FIBO": Defaults(),
    "Fibo-lite": Defaults(steps=8, cfg=1.0),
    "Fibo-1.5": Defaults(steps=6, cfg=1.0),
    "Fibo-Edit": Defaults(resizes_reference=True),
    "Fibo-Edit-1.5-base": Defaults(steps=30),
    "Fibo-Edit-1.5-turbo": Defaults(steps=4, cfg=1.0),
}
ASSUMED_NOTE = (
    "This model's name doesn't say which variant it is, so the defaults are FIBO's own: 50 steps at CFG 5. "
    "If it is Fibo-lite, Fibo-1.5 or an Edit model, put that in its name."
)


def variant_named(name: str) -> str | None:
    """Whatever the case, the separators and the words around it: `briaai_FIBO_1_5 (bf16)` is Fibo-1.5."""
    words = " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"fibo(?=edit|lite|v\d)", "fibo ", name.lower())))
    if not (match := re.search(r"fibo\b(.*)", words)):
        return None
    rest = match[1].split()
    is_1_5 = re.match(r"( edit)?( v)? 1 ?5\b", match[1]) is not None
    if "edit" in rest:
        if "turbo" in rest:
            return "Fibo-Edit-1.5-turbo"
        return "Fibo-Edit-1.5-base" if is_1_5 else "Fibo-Edit"
    if "lite" in rest:
        return "Fibo-lite"
    return "Fibo-1.5" if is_1_5 else "FIBO"


def _defaults(config: dict[str, Any], names: list[str]) -> Defaults:
    if stated := config.get(DEFAULTS_KEY):
        return Defaults(**{each.name: stated[each.name] for each in fields(Defaults) if each.name in stated})
    variants = [variant for name in names if (variant := variant_named(name))]
    if not variants:
        return Defaults(assumed=True)
    return VARIANTS[next((variant for variant in variants if variant != "FIBO"), "FIBO")]


def defaults_of(folder: Path) -> Defaults:
    """Those that the index states, or else those of the variant that the folder, or its source, is named after."""
    index = read_json(folder / INDEX)
    names = [model_name(folder.absolute()), model_name(folder.resolve()), Path(str(index.get("_name_or_path"))).name]
    defaults, file = _defaults(index, names), folder / scheduler.FILE
    return replace(defaults, scheduler=scheduler_config(read_json(file), file)) if file.is_file() else defaults


def defaults_of_transformer(path: Path, config: dict[str, Any]) -> Defaults:
    """`path` is a single file or a transformer's folder, and `config` was read from it."""
    if (path.parent / INDEX).is_file():
        return defaults_of(path.parent)
    defaults = _defaults(config, [path.stem])
    if SCHEDULER_KEY in config:
        return replace(defaults, scheduler=scheduler_config(config[SCHEDULER_KEY], path))
    return defaults
