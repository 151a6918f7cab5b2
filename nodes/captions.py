"""Reading, changing and comparing captions in a pipeline."""

from comfy_api.latest import io

from ..fibo_model.caption import Caption, CaptionData, read_caption, tidy, to_wire
from ..fibo_model.caption.changes import Change, diff
from ..fibo_model.caption.paths import get_attribute, set_attribute, split_paths, take_from
from ..fibo_model.errors import naming
from .common import caption_input, caption_output, schema, status

PATH_TIP = "An attribute path, such as lighting.direction or objects[0].shape_and_color. Objects count from 0."


def _read(text: str, name: str = "caption") -> CaptionData:
    with naming(name):
        return tidy(read_caption(text))


def _report(changes: list[Change]) -> str:
    return "\n".join(map(str, changes)) or "Nothing differs."


class FiboSetAttribute(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboSetAttribute",
            "FIBO Set Attribute",
            "Changes one attribute of a caption and leaves the rest as it is.",
            menu="captions",
            inputs=[
                caption_input(),
                io.String.Input("path", default="lighting.direction", tooltip=PATH_TIP),
                io.String.Input(
                    "value", multiline=True, tooltip="Text, or JSON for a whole section. Empty removes it."
                ),
            ],
            outputs=[caption_output("The changed caption.")],
        )

    @classmethod
    def execute(cls, caption: str, path: str, value: str) -> io.NodeOutput:
        changed = set_attribute(before := _read(caption), path, value)
        return io.NodeOutput(to_wire(changed), ui=status(_report(diff(before, changed))))


class FiboGetAttribute(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboGetAttribute",
            "FIBO Get Attribute",
            "Reads one attribute of a caption.",
            menu="captions",
            inputs=[caption_input(), io.String.Input("path", default="short_description", tooltip=PATH_TIP)],
            outputs=[io.String.Output("value", tooltip="Text, or JSON for a whole section. Empty if it isn't set.")],
        )

    @classmethod
    def execute(cls, caption: str, path: str) -> io.NodeOutput:
        value = get_attribute(_read(caption), path)
        return io.NodeOutput(value, ui=status(value or "Not set."))


class FiboTakeSections(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        switches = [
            io.Boolean.Input(
                name, default=False, optional=True, tooltip=f"Copy this section from the source. {field.description}"
            )
            for name, field in Caption.model_fields.items()
        ]
        return schema(
            "FiboTakeSections",
            "FIBO Take Sections",
            "Replaces chosen sections of a caption with those of another.",
            menu="captions",
            inputs=[
                caption_input(tooltip="The caption to change."),
                caption_input("source", "The caption to take from."),
                io.String.Input(
                    "paths",
                    default="",
                    optional=True,
                    tooltip=f"Single attributes to copy, separated by commas. {PATH_TIP}",
                ),
                *switches,
            ],
            outputs=[caption_output("The first caption, with the chosen parts of the source.")],
        )

    @classmethod
    def execute(cls, caption: str, source: str, paths: str = "", **sections: bool) -> io.NodeOutput:
        chosen = [name for name, on in sections.items() if on] + [*split_paths(paths)]
        taken, lacking = take_from(before := _read(caption), _read(source, "source"), chosen)
        remarks = [f"The source has no {path}, so the caption keeps its own." for path in lacking]
        return io.NodeOutput(to_wire(taken), ui=status(*remarks, _report(diff(before, taken))))


class FiboCaptionDiff(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboCaptionDiff",
            "FIBO Caption Diff",
            "Lists the fields in which two captions differ.",
            menu="captions",
            inputs=[caption_input("before", "The earlier caption."), caption_input("after", "The later caption.")],
            outputs=[
                io.String.Output("changes", tooltip="One line for each change."),
                io.Int.Output("count", tooltip="How many changes there are. An added or removed object counts as one."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, before: str, after: str) -> io.NodeOutput:
        changes = diff(_read(before, "before"), _read(after, "after"))
        return io.NodeOutput(_report(changes), len(changes), ui=status(_report(changes)))


NODES = [FiboSetAttribute, FiboGetAttribute, FiboTakeSections, FiboCaptionDiff]
