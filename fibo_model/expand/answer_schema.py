"""The JSON Schema of one answer: the caption's schema, narrowed by the task, the locks and the quotes."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

from ..caption import LEVELS, Caption
from ..caption.colors import BASIC
from ..caption.limits import leaves
from ..caption.paths import known_paths
from ..caption.schema import PLACES, THRESHOLDS, AttributePath, Section, slots
from .locks import is_item_lock
from .messages import Dialect, style_first
from .request import Request

Schema = dict[str, Any]
KEYS = [key for path in known_paths({}) if isinstance(key := path[-1], str)]  # in the order of writing
TEXT: Schema = {"type": "string", "minLength": 1}
EMPTY: Schema = {"enum": [None, ""]}
COUNT: Schema = {"type": "integer", "minimum": 1, "maximum": 9999}
BOUNDS = ("minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum")
MAX_WRITTEN_ITEMS = 6  # for a general model, which may never end a list by itself
# Optional in the schema, but nearly every training caption has them, and a small model would skip them.
USUAL = ("texture", "appearance_details", "orientation", "shadows", "photographic_characteristics")
REWORDED = "reworded_prompt"  # FIBO-edit-vlm's name for edit_instruction
# Written first, then discarded. Without it, a small model changes one phrase and copies what contradicts it.
PLAN = "edit_plan"
MAX_SEEN = 12  # things, and texts, that a model may list for Check
MAX_TEXT = 900  # characters, where a server's grammar is all that stops a loop
MAX_SERVER_LENGTH = 2000  # llama.cpp refuses a larger maxLength


def _object(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


class _SchemaBuilder:
    def __init__(self, request: Request, dialect: Dialect, fixed: Mapping[AttributePath, Any]) -> None:
        self.request, self.uses_tags, self.fixed = request, dialect.uses_tags, fixed

    def section(self, model: type[Section], given: list[Any], path: AttributePath) -> Schema:
        """`given` are the input caption's instances of this section. A Refine need not add what they lack."""
        given = [each for each in given if isinstance(each, dict)]
        properties, required = {}, []
        for key in dict.fromkeys([*slots(model), *(key for each in given for key in each)]):
            values = [each[key] for each in given if key in each]
            here, field = (*path, key), model.model_fields.get(key)
            if (shape := self.field(model, key, values, here)) is None:
                continue
            properties[key] = shape
            usual = not self.uses_tags and key in USUAL
            expected = (field.is_required() or usual) if field else not self.uses_tags
            pinned = any(at[: len(here)] == here and value is not None for at, value in self.fixed.items())
            may_be_empty = self.uses_tags and not pinned and (not expected or key == "text_render")
            if may_be_empty:  # Bria's models write null, or nothing, where a field doesn't apply
                properties[key] = {"anyOf": [shape, EMPTY]}
            elif pinned or (expected and len(values) == len(given) and key not in THRESHOLDS):
                required.append(key)
        if self.uses_tags and "preference_score" in properties:  # Bria's models write it after aesthetic_score
            properties["preference_score"] = properties.pop("preference_score")
        return _object(properties, required)

    def field(self, model: type[Section], key: str, values: list[Any], path: AttributePath) -> Schema | None:
        if key in THRESHOLDS and key in slots(model):
            return {"enum": [*LEVELS]} if self.uses_tags else None
        if path in self.fixed:
            return None if self.fixed[path] is None else {"const": self.fixed[path]}
        if key not in slots(model):  # the user's own key
            return TEXT if all(isinstance(value, str) for value in values) else {"enum": values}
        if key == "edit_instruction" and not values:
            return None
        inner, many = slots(model)[key]
        if inner is None:
            return COUNT if key == "number_of_objects" else TEXT
        return self.items(inner, values, path) if many else self.section(inner, values, path)

    def items(self, model: type[Section], values: list[Any], path: AttributePath) -> Schema:
        given = values[0] if values and isinstance(values[0], list) else []
        pinned = {at[1] for at in self.fixed if at[:1] == path}  # the first few, which hold the quotes
        first = [self.section(model, given, (*path, index)) for index in range(len(pinned))]
        min_items = len(first) or int(path == ("objects",) and not self.uses_tags and self.request.task != "refine")
        shape = {"type": "array", "items": self.section(model, given, (*path, -1)), "minItems": min_items}
        if not self.uses_tags:
            shape["maxItems"] = max(MAX_WRITTEN_ITEMS, len(given) + 3, len(first))
        return shape | ({"prefixItems": first} if first else {})


def fixed_values(request: Request) -> dict[AttributePath, Any]:
    """What a grammar can dictate. In a Refine, the model decides where in a list each item goes."""
    if request.task == "refine":
        return {path: value for path, value in request.locked.items() if not is_item_lock(path)}
    fixed: dict[AttributePath, Any] = {("text_render", i, "text"): quote for i, quote in enumerate(request.quotes)}
    if request.task == "generate":  # the model then writes each one's pose and place, knowing who it is
        for index, identity in enumerate(entry.identity for entry in request.entries if entry.identity):
            fixed |= {("objects", index, key): value for key, value in identity.items()}
    return fixed


def _sight_schema(word: Schema) -> Schema:
    choices = {name: {"type": "string", "enum": [*options]} for name, options in (("color", BASIC), ("place", PLACES))}
    thing = {"name": word, "also_called": word, **choices, "count": COUNT | {"maximum": 99}}
    lists = {"things": _object(thing, [*thing]), "texts": TEXT | {"maxLength": 200}}
    return _object(
        {name: {"type": "array", "items": each, "maxItems": MAX_SEEN} for name, each in lists.items()}, [*lists]
    )


def answer_schema(request: Request, dialect: Dialect, fixed: Mapping[AttributePath, Any]) -> Schema:
    if request.task == "look":
        return _sight_schema(
            {"type": "string", "pattern": "^[A-Za-z][a-z][a-z -]{0,37}[a-z]$"}
        )  # a small model writes "..."
    if request.task == "teach":
        return _object(dict.fromkeys(("idea", "instruction"), TEXT | {"maxLength": 240}), ["idea", "instruction"])
    given = [request.caption] if request.task == "refine" else []
    schema = _SchemaBuilder(request, dialect, fixed).section(Caption, given, ())
    properties, required = schema["properties"], schema["required"]
    if request.task == "refine" and dialect.plans:
        return _object({PLAN: TEXT | {"maxLength": 400}} | properties, [PLAN, *required])
    if request.task == "generate" and not dialect.uses_tags:
        return _object(style_first(properties), required)
    if dialect.edits:
        return _with_instructions(properties, required)
    if dialect.writes_edit(request):
        return _object(properties | {"edit_instruction": TEXT}, [*required, "edit_instruction"])
    return schema


def _with_instructions(properties: Schema, required: list[str]) -> Schema:
    """FIBO-edit-vlm may write either of its two keys before the caption or after it."""
    optional = {"anyOf": [TEXT, EMPTY]}
    keys = {key: properties.get(key, optional) for key in (REWORDED, "edit_instruction")}
    caption = {key: shape for key, shape in properties.items() if key not in keys}
    references = {key: {"$ref": f"#/$defs/{index}"} for index, key in enumerate(caption)}
    orders = []
    for order in permutations(keys.items()):
        for cut in range(len(order) + 1):
            orders.append(_object(dict(order[:cut]) | references | dict(order[cut:]), required))
    return {"anyOf": orders, "$defs": {str(index): shape for index, shape in enumerate(caption.values())}}


def portable_schema(request: Request, dialect: Dialect) -> Schema:
    """In the subset that servers share, which is OpenAI's strict mode: every key is there, and may be null instead."""
    longest = max([MAX_TEXT, *(len(str(value)) + 300 for _, value in leaves(request.caption))])

    def portable(shape: Schema) -> Schema:
        if "$ref" in shape:
            return portable(schema["$defs"][shape["$ref"].rpartition("/")[2]])
        if "anyOf" in shape:
            return portable(shape["anyOf"][0])
        if "items" in shape:
            return shape | {"items": portable(shape["items"]), "maxItems": shape.get("maxItems", 20) + extra_items}
        if "properties" not in shape:
            return shape | {"maxLength": longest} if shape == TEXT and longest < MAX_SERVER_LENGTH else shape
        plain = {key: portable(inner) for key, inner in shape["properties"].items()}
        properties = {
            key: inner if key in shape["required"] else {"anyOf": [inner, {"type": "null"}]}
            for key, inner in plain.items()
            if "enum" not in inner  # scores and the user's own values, which are put back afterwards
        }
        return _object(properties, [*properties])

    extra_items = max(len(request.quotes) - MAX_WRITTEN_ITEMS, 0)
    schema = _sight_schema(TEXT | {"maxLength": 40}) if request.task == "look" else answer_schema(request, dialect, {})
    return schema if request.task in ("look", "teach") else portable(schema)


def without_bounds(shape: Any) -> Any:
    """Some services refuse limits on lengths and numbers."""
    if isinstance(shape, list):
        return [*map(without_bounds, shape)]
    if not isinstance(shape, dict):
        return shape
    return {key: without_bounds(value) for key, value in shape.items() if not (key in BOUNDS and type(value) is int)}
