"""One caption over lists of values, and the grid of the results."""

import json
from typing import Any

from comfy_api.latest import io
from pydantic import BaseModel, PositiveInt, ValidationError

from ..fibo_model.caption import read_caption, tidy, to_wire
from ..fibo_model.caption.sweep import sweep
from ..fibo_model.errors import FiboError
from ..fibo_model.files.sheets import labelled_sheet
from .captions import PATH_TIP
from .common import as_batch, as_images, caption_input, caption_output, schema, status

MAX_CELL = 1024


class Layout(BaseModel):
    columns: PositiveInt
    labels: list[str]


def read_layout(text: str) -> Layout:
    try:
        return Layout.model_validate_json(text)
    except ValidationError:
        raise FiboError("layout must come from the layout output of FIBO Sweep.") from None


class FiboSweep(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboSweep",
            "FIBO Sweep",
            "Makes a caption for each value of one or two attributes. They are all rendered with the same seed.",
            menu="drawing",
            inputs=[
                caption_input(),
                io.String.Input(
                    "path",
                    default="lighting.conditions",
                    tooltip=f"What changes across the grid. {PATH_TIP} If empty, write each value as PATH=VALUE.",
                ),
                io.String.Input(
                    "values",
                    multiline=True,
                    placeholder="One value on each line",
                    tooltip="The values to try, one on each line.",
                ),
                io.String.Input(
                    "second_path", default="", optional=True, tooltip="What changes down the grid, if anything."
                ),
                io.String.Input(
                    "second_values",
                    default="",
                    multiline=True,
                    optional=True,
                    tooltip="The values for second_path, one on each line.",
                ),
            ],
            outputs=[
                caption_output("A list: what follows runs once for each caption.", is_output_list=True),
                io.String.Output("layout", tooltip="For FIBO Table or FIBO Sweep Grid."),
            ],
        )

    @classmethod
    def execute(cls, caption: str, path: str, values: str, second_path: str = "", second_values: str = "") -> Any:
        cells, columns = sweep(tidy(read_caption(caption)), (path, values), (second_path, second_values))
        layout = Layout(columns=columns, labels=[cell.label for cell in cells]).model_dump()
        shape = f"{len(cells)} captions, {columns} across"
        return io.NodeOutput([to_wire(cell.caption) for cell in cells], json.dumps(layout), ui=status(shape))


class FiboSweepGrid(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboSweepGrid",
            "FIBO Sweep Grid",
            "Lays a sweep's images out in one labelled grid.",
            menu="drawing",
            inputs=[
                io.Image.Input("images", tooltip="The images of a FIBO Sweep's captions."),
                io.String.Input("layout", force_input=True, tooltip="From the same FIBO Sweep."),
            ],
            outputs=[io.Image.Output("grid", tooltip="One grid for each image of the batch.")],
            is_input_list=True,
        )

    @classmethod
    def execute(cls, images: list[Any], layout: list[str]) -> io.NodeOutput:
        plan = read_layout(layout[0])
        if len(images) != len(plan.labels):
            raise FiboError(f"The sweep has {len(plan.labels)} cells, but {len(images)} results came in.")
        height, width = images[0].shape[1:3]
        scale = min(MAX_CELL / max(width, height), 1)
        cell, columns = (round(width * scale), round(height * scale)), min(plan.columns, len(images))
        grids = [
            labelled_sheet(row, plan.labels, columns, cell) for row in zip(*(as_images([batch]) for batch in images))
        ]
        return io.NodeOutput(as_batch(*grids))


NODES = [FiboSweep, FiboSweepGrid]
