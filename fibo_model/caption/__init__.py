"""Captions: the schema, the one reader, and the text that the encoder is given. Nothing here imports torch."""

from .json_text import is_prose
from .limits import MAX_TOKENS, check_length
from .reading import read_caption, require_fields
from .schema import LEVELS, Caption, CaptionData, level_of
from .wire import default_negative, edit_caption, encoder_text, notes, read_to_generate, tidy, to_wire, with_scores

__all__ = [
    "LEVELS",
    "MAX_TOKENS",
    "Caption",
    "CaptionData",
    "check_length",
    "default_negative",
    "edit_caption",
    "encoder_text",
    "is_prose",
    "level_of",
    "notes",
    "read_caption",
    "read_to_generate",
    "require_fields",
    "tidy",
    "to_wire",
    "with_scores",
]
