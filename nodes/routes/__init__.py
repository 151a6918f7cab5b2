"""The HTTP routes."""

from .datasets import register_datasets
from .editor import register_editor
from .models import register_models
from .voting import register_voting
from .web_files import register_files


def register_routes() -> None:
    register_editor()
    register_datasets()
    register_models()
    register_voting()
    register_files()
