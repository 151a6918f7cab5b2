"""The command's arguments."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..errors import FiboError
from .comfyui import locate_lora

MODEL_HELP = "a model folder, the name of one in ComfyUI's models/fibo, or demo (a small model that is not FIBO)"
LORA_HELP = "a LoRA's file, a peft folder, or a name in ComfyUI's models/loras; repeatable"
LIBRARY_HELP = "the entries that @names stand for; default: fibo-presets.json in ComfyUI's user folder"
NEGATIVE_HELP = "default: Bria's for photographs, or else empty"
SHOWN_HELP = "the caption that the picture shows, as a file or as text; our own PNGs bring theirs"
EDIT_HELP = "write a caption for the Edit models, with an edit_instruction"
VLM_HELP = (
    "an endpoint's name; or a chat model, a VLM or FIBO itself, as a folder or by its name in ComfyUI's models/fibo "
    "or Hugging Face's cache; or demo"
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise FiboError(f"{message} (see {self.prog} --help)")


class CommandParser(Parser):
    """An optional argument, such as a new caption, may also come after the options."""

    mixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.mixing:  # argparse calls back
            return super().parse_known_args(args, namespace)
        self.mixing = True
        return self.parse_known_intermixed_args(args, namespace)


def size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1024x1024")
    return int(match[1]), int(match[2] or match[1])


class LoraChoice(NamedTuple):
    path: Path
    strength: float

    def __str__(self) -> str:
        return self.path.name if self.strength == 1 else f"{self.path.name}:{self.strength:g}"


def lora(text: str) -> LoraChoice:
    match = re.fullmatch(r"(.+):(-?(?:\d+\.?\d*|\.\d+))", text)
    if match and not Path(text).exists():
        return LoraChoice(locate_lora(match[1]), float(match[2]))
    return LoraChoice(locate_lora(text), 1.0)


def within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("--model", required=True, metavar="DIR|demo", help=MODEL_HELP)
    command.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="default: bfloat16 on a GPU")
    command.add_argument("--lora", type=lora, action="append", default=[], metavar="FILE[:STRENGTH]", help=LORA_HELP)


def add_sampling(command: argparse.ArgumentParser) -> None:
    command.add_argument("--steps", type=within(int, 1, 10_000), metavar="N", help="default: the model's")
    command.add_argument("--cfg", type=within(float, 0, 100), metavar="X", help="default: the model's")
    command.add_argument("--seed", type=within(int, 0, 2**64 - 1), default=0, metavar="N")


def add_vlm(command: argparse.ArgumentParser) -> None:
    command.add_argument("--vlm", required=True, metavar="NAME|DIR", help=VLM_HELP)
    command.add_argument("--seed", type=within(int, 0, 2**64 - 1), default=0, metavar="N")
    command.add_argument(
        "--temperature", type=within(float, 0, 2), metavar="X", help="0 is greedy; default: the model's"
    )
    command.add_argument(
        "--messages",
        default="auto",
        metavar="KIND",
        help="general, FIBO-vlm, FIBO-edit-vlm or trained; default: its own",
    )
    command.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: bfloat16 on a GPU")
    command.add_argument("--style-guide", metavar="FILE|TEXT", help="a house style; its quotes are not lettering")
    command.add_argument("--library", type=Path, metavar="FILE", help=LIBRARY_HELP)


def add_box(command: argparse.ArgumentParser, meaning: str) -> None:
    text = f"{meaning}, in pixels, such as objects[1]=40,60,80,80; repeatable"
    command.add_argument("--box", action="append", default=[], metavar="PATH=X,Y,W,H", help=text)


def add_fast(command: argparse.ArgumentParser) -> None:
    command.add_argument("--fast", action="store_true", help="sparse passes: much faster, and slightly different")


def add_picture_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    redraw = add("redraw", help="draw only what a change to a picture's caption concerns")
    upscale = add("upscale", help="enlarge a picture in tiles, or add detail to one object")
    extend = add("extend", help="extend a picture to another aspect ratio")
    find = add("find", help="print where a picture's objects and texts are, or the caption of a crop")
    for command in (redraw, upscale, extend, find):
        command.add_argument("image", type=Path, metavar="IMAGE")
        add_model(command)
    for command in (redraw, upscale, extend):
        command.add_argument("--out", type=Path, required=True, metavar="FILE.png")
        add_sampling(command)
        command.add_argument("--negative", metavar="TEXT", help=NEGATIVE_HELP)
    for command in (upscale, extend, find):
        command.add_argument("--caption", metavar="CAPTION", help=SHOWN_HELP)
        add_box(command, "where an item is known to be")

    redraw.add_argument(
        "caption", nargs="?", metavar="CAPTION", help="the new caption; default: the old one, with --set"
    )
    redraw.add_argument("--before", metavar="CAPTION", help=SHOWN_HELP)
    redraw.add_argument("--set", action="append", default=[], metavar="PATH=VALUE", help="a change; repeatable")
    add_box(redraw, "where to put an item")
    redraw.add_argument("--lock", action="append", default=[], metavar="PATH", help="keep this object out; repeatable")
    redraw.add_argument("--mask", type=Path, metavar="FILE", help="the region, in place of the one that would be found")
    redraw.add_argument("--save-mask", type=Path, metavar="FILE", help="a PNG that is black where nothing changes")
    redraw.add_argument("--grow", type=within(int, -1024, 1024), default=0, metavar="N", help="pixels; below 0 shrinks")
    redraw.add_argument("--strength", type=within(float, 0.01, 1), default=1, metavar="X", help="lower keeps more form")
    redraw.add_argument("--preview", action="store_true", help="draw nothing; --out shows the region")
    add_fast(redraw)

    upscale.add_argument("--scale", type=within(float, 1, 8), metavar="N", help="1 if it is enlarged already")
    upscale.add_argument("--only", metavar="PATH", help="detail this item, and keep every other pixel")
    upscale.add_argument("--strength", type=within(float, 0.01, 1), metavar="X", help="how much detail is drawn anew")
    extend.add_argument("--aspect", required=True, metavar="W:H")
    extend.add_argument("--position", type=within(float, 0, 1), default=0.5, metavar="X", help="0 is left or top")
    add_fast(extend)
    find.add_argument("--window", action="append", default=[], metavar="X,Y,W,H", help="print its caption; repeatable")


def add_batch_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    batch = add("batch", help="draw each row of a table, or each caption in a folder; the same command resumes")
    batch.add_argument("table", type=Path, metavar="TABLE", help="a CSV or JSONL file, or a folder of captions")
    batch.add_argument("--caption", metavar="CAPTION", help="the base caption, with {{placeholders}}")
    add_model(batch)
    batch.add_argument("--out", type=Path, required=True, metavar="DIR")
    batch.add_argument("--size", action="append", default=[], metavar="WxH", help="for rows that give none; repeatable")
    add_sampling(batch)
    batch.add_argument("--negative", metavar="TEXT", help=NEGATIVE_HELP)
    batch.add_argument("--library", type=Path, metavar="FILE", help=LIBRARY_HELP)
    batch.add_argument("--vlm", metavar="NAME|DIR", help="a vision model or an endpoint that checks each picture")
    batch.add_argument("--best-of", type=within(int, 1, 16), default=1, metavar="N", help="keep the best of N seeds")

    evaluate = add("evaluate", help="draw GenEval's or PRISM-Bench's prompts for its scorer; the same command resumes")
    evaluate.add_argument(
        "prompts", type=Path, metavar="PROMPTS", help="evaluation_metadata.jsonl, or PRISM's captions/en"
    )
    add_model(evaluate)
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    evaluate.add_argument("--vlm", metavar="NAME|DIR", help=f"expands each prompt: {VLM_HELP}")
    evaluate.add_argument("--judge", metavar="NAME|DIR", help="a vision model or an endpoint, for our own score")
    evaluate.add_argument(
        "--samples", type=within(int, 1, 16), metavar="N", help="pictures for each prompt; GenEval has 4"
    )
    evaluate.add_argument("--limit", type=within(int, 1, 10**6), metavar="N", help="only the first N of each category")
    evaluate.add_argument("--size", type=size, metavar="WxH", help="default: the model's")
    add_sampling(evaluate)
    evaluate.add_argument("--negative", metavar="TEXT", help=NEGATIVE_HELP)

    check = add("check", help="say, field by field, whether a picture shows its caption")
    check.add_argument("image", type=Path, metavar="IMAGE")
    check.add_argument("caption", nargs="?", metavar="CAPTION", help="default: the one that the PNG carries")
    check.add_argument("--vlm", required=True, metavar="NAME|DIR", help="a vision model or an endpoint")
    check.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: bfloat16 on a GPU")
    check.add_argument(
        "--seen", action="store_true", help="print the caption as the picture shows it, for redraw --before"
    )


def parser() -> Parser:
    root = Parser(prog="fibo", description="Bria's FIBO text-to-image model on the command line.")
    add = root.add_subparsers(dest="command", required=True, parser_class=CommandParser).add_parser

    caption = add("caption", help="print a caption as the text encoder is given it")
    caption.add_argument("file", metavar="FILE", help="a caption file, one of our PNGs, or - for standard input")
    caption.add_argument(
        "--set", action="append", default=[], metavar="PATH=VALUE", help="such as lighting.direction=left; repeatable"
    )

    generate = add("generate", help="draw a caption")
    generate.add_argument("caption", metavar="CAPTION", help="a caption file, - for standard input, or the text itself")
    add_model(generate)
    generate.add_argument("--out", type=Path, required=True, metavar="FILE.png")
    generate.add_argument("--size", type=size, metavar="WxH", help="multiples of 16; default: the model's")
    add_sampling(generate)
    generate.add_argument("--negative", metavar="TEXT", help=NEGATIVE_HELP)
    generate.add_argument("--compile", action="store_true", help="compile the blocks, if there is a compiler")
    generate.add_argument(
        "--image", type=Path, action="append", default=[], metavar="FILE", help="for Edit models: a reference; up to 4"
    )
    generate.add_argument(
        "--mask", type=Path, metavar="FILE", help="white where the image is to change; needs exactly one --image"
    )
    generate.add_argument("--keep-unmasked", action="store_true", help="keep the original's pixels outside the mask")

    add_box(generate, "where to put an item")
    add_fast(generate)
    add_picture_commands(add)
    add_batch_commands(add)

    expand = add("expand", help="write a caption from an idea")
    expand.add_argument("text", metavar="TEXT", help="the idea, or - for standard input; text in quotes is drawn")
    add_vlm(expand)

    refine = add("refine", help="change a caption as an instruction says")
    refine.add_argument("caption", metavar="CAPTION", help="a caption file, - for standard input, or the text itself")
    refine.add_argument("instruction", metavar="INSTRUCTION")
    refine.add_argument("--lock", action="append", default=[], metavar="PATH", help="keep this as it is; repeatable")
    refine.add_argument("--edit", action="store_true", help=EDIT_HELP)
    add_vlm(refine)

    inspire = add("inspire", help="write a caption from an image, or for each image of a folder that has none")
    inspire.add_argument("image", type=Path, metavar="IMAGE|DIR")
    inspire.add_argument("instruction", nargs="?", default="", metavar="INSTRUCTION", help="a change to describe")
    inspire.add_argument("--edit", action="store_true", help=EDIT_HELP)
    add_vlm(inspire)

    tabr = add("tabr", help="draw a folder's images again from their captions, and compare; the same command resumes")
    tabr.add_argument(
        "folder", type=Path, metavar="DIR", help="the originals, with their captions unless --vlm is given"
    )
    add_model(tabr)
    tabr.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets report.html and results.csv")
    tabr.add_argument("--vlm", metavar="NAME|DIR", help=f"writes the captions: {VLM_HELP}")
    tabr.add_argument(
        "--versus",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a second set to compare: model=, lora=, vlm=, fields=short_description or images=DIR; repeatable",
    )
    tabr.add_argument("--dino", default="dinov2-small", metavar="NAME|DIR", help="default: dinov2-small")
    tabr.add_argument("--size", type=within(int, 16, 2048), metavar="N", help="about NxN pixels; default: the model's")
    add_sampling(tabr)

    changes = add("changes", help="show where two renders differ, and in which fields")
    changes.add_argument("before", type=Path, metavar="BEFORE")
    changes.add_argument("after", type=Path, metavar="AFTER")
    changes.add_argument("--out", type=Path, metavar="FILE.png", help="the two images and their change map")

    train = add("train", help="train a LoRA, or run another of the paper's stages; the same command resumes")
    add_model(train)
    train.add_argument("--data", type=Path, required=True, metavar="DIR")
    train.add_argument("--out", type=Path, required=True, metavar="DIR")
    train.add_argument("--stage", choices=["lora", "aesthetic", "dpo", "pretrain"])
    train.add_argument("--steps", type=int, metavar="N")
    train.add_argument("--size", type=int, metavar="N", help="the training resolution; default: the model's")
    train.add_argument("--config", type=Path, metavar="FILE.toml", help="any of the training nodes' inputs, by name")

    writer = add("train-writer", help="teach a language model to write captions; the same command resumes")
    writer.add_argument("--model", required=True, metavar="NAME|DIR", help="a chat model, a VLM, FIBO itself, or demo")
    writer.add_argument("--data", type=Path, required=True, metavar="DIR", help="pictures with full captions")
    writer.add_argument("--out", type=Path, required=True, metavar="DIR")
    writer.add_argument("--teacher", metavar="NAME|DIR", help="a back end that words the requests; default: rules")
    writer.add_argument("--steps", type=int, metavar="N", help="for each part")
    writer.add_argument("--dtype", choices=["float32", "bfloat16"], help="default: bfloat16 on a GPU")
    writer.add_argument("--config", type=Path, metavar="FILE.toml", help="any of FIBO Train Writer's inputs, by name")

    download = add("download", help="fetch a model from Hugging Face; the same command resumes")
    download.add_argument("name", metavar="NAME", help="FIBO, Fibo-lite, Fibo-1.5, …")
    download.add_argument("--out", type=Path, metavar="DIR", help="the model goes in DIR/NAME; default: models/fibo")

    convert = add("convert", help="write a model folder as three single files")
    convert.add_argument("model", metavar="DIR|demo", help=MODEL_HELP)
    convert.add_argument("--out", type=Path, metavar="DIR", help="default: ComfyUI's models folder")
    convert.add_argument(
        "--quantize", choices=["int8", "fp8"], help="8-bit weights for the transformer and the encoder"
    )
    convert.add_argument(
        "--activations", action="store_true", help="let the transformer multiply in 8 bits too: faster, and less exact"
    )

    demo = add("demo", help="draw a sheet of Generate, Refine, Redraw and Inspire with the demo models")
    demo.add_argument("--out", type=Path, default=Path("demo.png"), metavar="FILE.png")
    return root
