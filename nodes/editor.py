"""The caption editor's node. Its interface is in web/editor."""

from comfy_api.latest import io

from ..fibo_model.caption.editor_state import locked_paths, wanted_boxes
from ..fibo_model.caption.hold import read_hold
from ..fibo_model.caption.rebase import run_editor
from .common import caption_input, caption_output, schema


class FiboCaptionEditor(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboCaptionEditor",
            "FIBO Caption Editor",
            "Write a caption, or change any attribute of one that comes in.",
            menu="captions",
            inputs=[
                io.String.Input(
                    "state",
                    default="",
                    socketless=True,
                    tooltip="The editor's saved state. In an API request, this can be a plain caption.",
                ),
                caption_input(
                    tooltip="A caption to edit. When it changes, your edits are applied to the new one.", optional=True
                ),
                io.String.Input(
                    "hold",
                    default="",
                    optional=True,
                    socketless=True,
                    tooltip="Whether Hold the rest is on, and the render that a redraw starts from.",
                ),
            ],
            outputs=[
                caption_output("The edited caption."),
                io.String.Output("locks", tooltip="The paths of the locked fields, one on each line."),
                io.String.Output("hold_out", "hold", tooltip="For FIBO Redraw: the chosen render, boxes and locks."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, state: str, caption: str | None = None, hold: str = "") -> io.NodeOutput:
        result, shown = run_editor(state, caption)
        report = {"incoming": caption, "caption": result, "conflicts": [c.model_dump() for c in shown.conflicts]}
        locks = locked_paths(shown)
        held = read_hold(hold).model_copy(update={"locks": locks, "boxes": wanted_boxes(shown)})
        return io.NodeOutput(result, "\n".join(locks), held.model_dump_json(), ui={"fibo_editor": [report]})


NODES = [FiboCaptionEditor]
