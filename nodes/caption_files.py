"""Loading and saving captions, alone and inside PNGs."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy.cli_args import args
from comfy_api.latest import io

from ..fibo_model.caption import read_caption, to_wire
from ..fibo_model.caption.files import load_captions, to_readable
from ..fibo_model.files.atomic import atomic
from ..fibo_model.files.png import save_png
from . import saved_files
from .common import as_images, caption_input, caption_output, schema, status
from .folders import caption_sources, change_stamp, choose, numbered_files


def _prefix_input(default: str) -> Any:
    return io.String.Input("filename_prefix", default=default, tooltip="A name in the output folder, as in Save Image.")


def _in_output(path: Path) -> Path:
    return path.relative_to(folder_paths.get_output_directory())


class FiboLoadCaptions(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tip = "In ComfyUI's input folder: a .json or .txt file, a PNG that carries a caption, or a folder of them."
        return schema(
            "FiboLoadCaptions",
            "FIBO Load Captions",
            "Loads the caption of a file or a PNG, or every caption in a folder.",
            menu="captions",
            inputs=[io.Combo.Input("source", [*caption_sources()], tooltip=tip)],
            outputs=[
                caption_output("A list: what follows runs once for each caption.", is_output_list=True),
                io.String.Output("name", tooltip="Each file's name, without its extension.", is_output_list=True),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, source: str) -> object:
        return change_stamp(caption_sources().get(source))

    @classmethod
    def execute(cls, source: str) -> io.NodeOutput:
        captions, others = load_captions(choose(caption_sources(), source))
        lines = [f"Captions: {len(captions)}", *(f"{file.name} has no caption." for file in others[:20])]
        return io.NodeOutput([*map(to_wire, captions.values())], [file.stem for file in captions], ui=status(*lines))


class FiboSaveCaption(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboSaveCaption",
            "FIBO Save Caption",
            "Saves a caption as an indented JSON file in the output folder.",
            menu="captions",
            inputs=[caption_input(), _prefix_input("captions/FIBO")],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return saved_files.losses(cls)

    @classmethod
    def execute(cls, caption: str, filename_prefix: str) -> io.NodeOutput:
        content = to_readable(read_caption(caption))
        with atomic(path := next(numbered_files(filename_prefix, ".json"))) as partial:
            partial.write_bytes(content)
        saved_files.remember(cls, path)
        return io.NodeOutput(ui=status(f"Saved as {_in_output(path).as_posix()}"))


class FiboSaveImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FiboSaveImage",
            "FIBO Save Image",
            "Saves PNGs that carry their final caption as well as the workflow.",
            menu="drawing",
            inputs=[
                io.Image.Input("images", tooltip="The images to save."),
                caption_input(tooltip="The caption of these images: FIBO Text Encode's caption output."),
                _prefix_input("FIBO"),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> object:
        return saved_files.losses(cls)

    @classmethod
    def execute(cls, images: Any, caption: str, filename_prefix: str) -> io.NodeOutput:
        wire, chunks = to_wire(read_caption(caption)), {"prompt": cls.hidden.prompt, **(cls.hidden.extra_pnginfo or {})}
        if args.disable_metadata:
            wire, chunks = "", {}
        saved = []
        for image, path in zip(as_images([images]), numbered_files(filename_prefix, ".png", *images.shape[2:0:-1])):
            save_png(image, path, wire, **chunks)
            saved_files.remember(cls, path)
            saved.append(
                {"filename": path.name, "subfolder": "/".join(_in_output(path).parent.parts), "type": "output"}
            )
        return io.NodeOutput(ui={"images": saved, "fibo_captions": [wire] * len(saved)})


NODES = [FiboLoadCaptions, FiboSaveCaption, FiboSaveImage]
