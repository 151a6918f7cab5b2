"""Generate, Refine and Inspire."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import comfy.model_management
from comfy.utils import ProgressBar
from comfy_api.latest import io

from ..fibo_model.caption import read_caption, to_wire
from ..fibo_model.caption.library import Library
from ..fibo_model.caption.paths import split_paths
from ..fibo_model.errors import FiboError
from ..fibo_model.expand.folder import caption_folder, plan_captioning
from ..fibo_model.expand.messages import AUTO, DIALECTS
from ..fibo_model.expand.operations import WriterResult, write_caption
from ..fibo_model.expand.remote.endpoints import endpoint_names, find_endpoint, settings_file
from ..fibo_model.expand.remote.writer import RemoteWriter
from ..fibo_model.expand.request import Request
from ..fibo_model.files.images import upright_rgb
from .common import as_images, caption_input, caption_output, library_input, schema, seed_input, show_status, status
from .folders import change_stamp, choose, input_folders, writers
from .native.writers import as_writer, load_writer

VlmType = io.Custom("FIBO_VLM")
ENDPOINT = "endpoint: "
USUAL_LENGTH = 4500  # characters of a caption, for the progress bar
SHOWN, INTERVAL = 260, 0.1  # characters on the node as they are written, and seconds between updates
VISION_INPUT = VlmType.Input("vlm", tooltip="A vision model or an endpoint, from FIBO VLM Loader.")
WRITER_INPUT = io.MultiType.Input(
    "vlm",
    [VlmType, io.Clip],
    tooltip="A language model from FIBO VLM Loader, or FIBO's own text encoder (a loader's CLIP output).",
)


def _text_input(name: str, placeholder: str, tooltip: str, **more: Any) -> io.String.Input:
    tooltip += " Any language. Text in quotes is drawn in the image, letter for letter. @name is a library entry."
    return io.String.Input(name, multiline=True, default="", placeholder=placeholder, tooltip=tooltip, **more)


def _sampling() -> list[Any]:
    return [
        seed_input("The same seed gives the same caption. Change it for another."),
        io.Float.Input(
            "temperature",
            default=-1,
            min=-1,
            max=2,
            step=0.05,
            optional=True,
            advanced=True,
            tooltip="Sampling temperature. 0 always picks the likeliest word. Below 0 uses the model's default.",
        ),
    ]


def _house_style() -> list[Any]:
    tooltip = "A house style that the caption should follow. Its quotes are not drawn. It may name @entries."
    return [io.String.Input("style_guide", default="", optional=True, tooltip=tooltip), library_input()]


def _edit_input() -> io.Boolean.Input:
    tooltip = "Write a caption for FIBO Edit Encode: it describes the result, and has an edit_instruction."
    return io.Boolean.Input("for_edit", default=False, optional=True, tooltip=tooltip)


def _options(
    seed: int = 0, temperature: float = -1, for_edit: bool = False, style_guide: str = "", library: str = ""
) -> dict[str, Any]:
    options = {"seed": seed, "temperature": temperature if temperature >= 0 else None, "edit": for_edit}
    return options | {"guide": style_guide, "library": Library.read(library, "library")}


def _progress_callback(node: type[io.ComfyNode], total: int) -> Callable[[int, str], None]:
    """Shows the text of caption `number` of `total` as it comes, and stops at an interrupt."""
    bar, last_update = ProgressBar(total * USUAL_LENGTH), 0.0

    def watch(number: int, text: str) -> None:
        nonlocal last_update
        comfy.model_management.throw_exception_if_processing_interrupted()
        if time.monotonic() - last_update > INTERVAL:
            last_update = time.monotonic()
            bar.update_absolute(number * USUAL_LENGTH + min(len(text), USUAL_LENGTH - 1))
            heading = f"Image {number + 1} of {total}\n" * (total > 1)
            show_status(node.hidden.unique_id, heading + (text[-SHOWN:] or "Reading…"))

    return watch


def _write(node: type[io.ComfyNode], vlm: Any, requests: list[Request]) -> list[WriterResult]:
    writer, watch = as_writer(vlm), _progress_callback(node, len(requests))
    return [write_caption(writer, each, partial(watch, number)) for number, each in enumerate(requests)]


def _summary(written: WriterResult) -> dict[str, list[str]]:
    return status(*written.remarks, written.caption["short_description"])


class FiboVLMLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        try:
            endpoints = [ENDPOINT + name for name in endpoint_names()]
        except FiboError:  # choosing this shows why
            endpoints = [f"{ENDPOINT}(can't read {settings_file().name})"]
        return schema(
            "FiboVLMLoader",
            "FIBO VLM Loader",
            "Chooses the language model that writes captions: one on this machine, or one of your endpoints.",
            menu="writing",
            inputs=[
                io.Combo.Input(
                    "model",
                    [*writers(), *endpoints],
                    tooltip="A folder in models/fibo or models/LLM, an endpoint in ~/.fibo/endpoints.toml, or demo.",
                ),
                io.Combo.Input(
                    "messages",
                    [AUTO, *DIALECTS],
                    default=AUTO,
                    optional=True,
                    advanced=True,
                    tooltip="The prompt format: Bria's tags, or general instructions. auto picks by the model's name.",
                ),
                io.Clip.Input(
                    "clip",
                    optional=True,
                    tooltip="For a writer that was trained on FIBO's text encoder: a FIBO loader's CLIP output.",
                ),
            ],
            outputs=[VlmType.Output("vlm", "vlm", tooltip="For FIBO Generate, Refine and Inspire.")],
        )

    @classmethod
    def fingerprint_inputs(cls, model: str, **_: Any) -> object:
        return change_stamp(settings_file() if str(model).startswith(ENDPOINT) else None)

    @classmethod
    def execute(cls, model: str, messages: str = AUTO, clip: Any = None) -> io.NodeOutput:
        if model.startswith(ENDPOINT):
            return io.NodeOutput(RemoteWriter(find_endpoint(model.removeprefix(ENDPOINT)), messages))
        return io.NodeOutput(load_writer(choose(writers(), model), messages, clip))


class FiboGenerate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboGenerate",
            "FIBO Generate",
            "Writes a full caption from a short idea.",
            menu="writing",
            inputs=[
                WRITER_INPUT,
                _text_input("idea", "An idea for an image", "What to draw."),
                *_sampling(),
                *_house_style(),
            ],
            outputs=[caption_output("The caption, for FIBO Text Encode or the editor.")],
        )

    @classmethod
    def execute(cls, vlm: Any, idea: str, **sampling: Any) -> io.NodeOutput:
        [written] = _write(cls, vlm, [Request("generate", idea, **_options(**sampling))])
        return io.NodeOutput(to_wire(written.caption), ui=_summary(written))


class FiboRefine(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboRefine",
            "FIBO Refine",
            "Changes a caption as an instruction says, and lists what changed.",
            menu="writing",
            inputs=[
                WRITER_INPUT,
                caption_input(tooltip="The caption to change."),
                _text_input("instruction", "What to change", "What to change. If empty, the caption passes through."),
                io.String.Input(
                    "locks",
                    default="",
                    optional=True,
                    tooltip="Fields to keep, such as: lighting, objects[0]. Or connect the editor's locks output.",
                ),
                _edit_input(),
                *_sampling(),
                *_house_style(),
            ],
            outputs=[
                caption_output("The changed caption. An editor that it feeds can accept or reject each change."),
                io.String.Output("changes", tooltip="One line for each change."),
            ],
        )

    @classmethod
    def execute(cls, vlm: Any, caption: str, instruction: str, locks: str = "", **sampling: Any) -> io.NodeOutput:
        if not instruction.strip():
            return io.NodeOutput(caption, "", ui=status("There is no instruction, so the caption passes through."))
        request = Request(
            "refine", instruction, caption=read_caption(caption), locks=split_paths(locks), **_options(**sampling)
        )
        [written] = _write(cls, vlm, [request])
        wire, lines = to_wire(written.caption), [*map(str, written.changes)]
        report = {"caption": wire, "changes": [change.as_json() for change in written.changes]}
        shown = status(*written.remarks, *(change.brief() for change in written.changes), report=report)
        return io.NodeOutput(wire, "\n".join(lines), ui=shown)


class FiboInspire(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboInspire",
            "FIBO Inspire",
            "Writes a full caption from an image, as it is or with a change.",
            menu="writing",
            inputs=[
                VISION_INPUT,
                io.Image.Input("image", tooltip="Each image of a batch gets its own caption."),
                _text_input("instruction", "Optional: what to change", "A change to describe.", optional=True),
                _edit_input(),
                *_sampling(),
                *_house_style(),
            ],
            outputs=[caption_output("One caption for each image.", is_output_list=True)],
        )

    @classmethod
    def execute(cls, vlm: Any, image: Any, instruction: str = "", **sampling: Any) -> io.NodeOutput:
        images = map(upright_rgb, as_images([image]))
        written = _write(
            cls, vlm, [Request("inspire", instruction, images=(i,), **_options(**sampling)) for i in images]
        )
        return io.NodeOutput([to_wire(each.caption) for each in written], ui=_summary(written[0]))


class FiboInspireFolder(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboInspireFolder",
            "FIBO Inspire Folder",
            "Writes a .json caption beside each image of a folder that has none. Run it again to resume.",
            menu="writing",
            inputs=[
                VISION_INPUT,
                io.Combo.Input("folder", [*input_folders()], tooltip="A folder inside ComfyUI's input folder."),
                *_sampling(),
            ],
            outputs=[
                io.Combo.Output(
                    "folder_out",
                    "folder",
                    tooltip="Connect this to FIBO Dataset's folder input, so that it reads the new captions.",
                ),
                io.String.Output("report", tooltip="What was written, kept and skipped."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str, **_: Any) -> object:
        return change_stamp(input_folders().get(folder))

    @classmethod
    def execute(cls, vlm: Any, folder: str, **sampling: Any) -> io.NodeOutput:
        if not (path := choose(input_folders(), folder)):
            raise FiboError(
                "No folder is chosen. Put the images in a subfolder of ComfyUI's input folder, and press R."
            )
        work = plan_captioning(path)
        caption_folder(
            work, as_writer(vlm), Request("inspire", **_options(**sampling)), _progress_callback(cls, len(work.todo))
        )
        return io.NodeOutput(folder, work.report(), ui=status(work.report()))


NODES = [FiboVLMLoader, FiboGenerate, FiboRefine, FiboInspire, FiboInspireFolder]
