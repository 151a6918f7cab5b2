"""The nodes. This package is the only code that imports ComfyUI."""

from comfy_api.latest import ComfyExtension, io

from . import (
    batches,
    caption_files,
    captions,
    checking,
    conditioning,
    datasets,
    editor,
    evaluation,
    expanders,
    loaders,
    redraw,
    sweeps,
    training,
    windows,
)
from .folders import register_folders
from .native.internals import check_features
from .routes import register_routes


class FiboExtension(ComfyExtension):
    async def on_load(self) -> None:
        check_features()
        register_folders()
        register_routes()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        groups = (
            loaders,
            conditioning,
            redraw,
            windows,
            expanders,
            editor,
            captions,
            sweeps,
            batches,
            checking,
            caption_files,
            datasets,
            training,
            evaluation,
        )
        return [node for group in groups for node in group.NODES]
