"""How well trained writers do: the demo writer beside its parts, and SmolLM2 before and after `fibo train-writer`."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import torch
from common import row
from pydantic import ValidationError
from safetensors.torch import load_file

from fibo_model.caption import Caption, with_scores
from fibo_model.cli.writing import open_writer
from fibo_model.demo import make_writer
from fibo_model.demo.scenes import draw, random_scene
from fibo_model.demo.wording import describe
from fibo_model.expand.local.trained import adapted
from fibo_model.expand.request import Request
from support.asking import generate, inspire, keeps, refine, share_right
from support.data import write_dataset

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAINING = "steps = 60\nseeds = 1\nrank = 16\naccumulation = 2\nlearning_rate = 2e-3\ntasks = 'generate'"


def marks(name, writer):
    row(name, *(f"{task.__name__} {share_right(writer, task, 200):.1%}" for task in (generate, refine, inspire)))


def demo(args):
    """With the folder of `python -m fibo_model.demo.reproduce --writer`, also the models that it was made from."""
    marks("merged", writer := open_writer("demo"))
    if not args.folder:
        return
    if not (together := args.folder / "together" / "writer").exists():
        settings = {"parts": "together", "seeds": 1, "steps": 4 * make_writer.PARTS["steps"]}
        dataset = make_writer.scene_dataset(make_writer.SCENES)
        make_writer.trained(args.folder / "drilled" / "writer", dataset, "merged", together.parent, **settings)
    for part in sorted(args.folder.glob("merged/parts/*.safetensors")):
        writer.model.load_state_dict(load_file(part))
        marks(part.stem, writer)
    marks("together", open_writer(str(together)))


def plain_idea(scene):
    things = [{"color": thing.color, "shape": thing.shape, "location": thing.location} for thing in scene.things]
    words = " and ".join("{color} {shape} ({location})".format(**thing) for thing in things)
    return f"{words}, {scene.background} wall", things, {"background": scene.background}


@torch.no_grad()
def without_grammar(name, writer, ideas):
    """Greedy, and up to 400 tokens. A caption is valid if it is JSON of the schema, with all required fields.

    The scores, which the encoder adds, and an empty list of texts may be missing.
    """
    texts = [writer.tokenizer.decode(writer.prompt(Request("generate", idea))["input_ids"][0]) for idea, *_ in ideas]
    inputs = writer.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    with adapted(writer.model, writer.lora):
        outputs = writer.model.generate(**inputs, max_new_tokens=400, do_sample=False)[:, inputs.input_ids.shape[1] :]
    valid, kept = 0, 0
    for text, (_, *stated) in zip(writer.tokenizer.batch_decode(outputs, skip_special_tokens=True), ideas):
        try:
            caption = json.loads(text)
            Caption.model_validate({"text_render": []} | with_scores(caption))
            valid += 1
            kept += keeps(caption, *stated)
        except (ValueError, ValidationError, LookupError, AttributeError, TypeError):
            continue
    row(name, f"valid {valid} of {len(ideas)}", f"every stated attribute kept in {kept}")


def smollm2(_):
    rng = Random("smollm2")
    taught, ideas = [random_scene(rng) for _ in range(120)], [plain_idea(random_scene(rng)) for _ in range(50)]
    without_grammar("before", open_writer(SMOLLM2, messages="trained"), ideas)
    with tempfile.TemporaryDirectory() as scratch:
        data = write_dataset(Path(scratch, "data"), [(describe(scene), draw(scene)) for scene in taught])
        (config := Path(scratch, "writer.toml")).write_text(f"{TRAINING}\ngradient_checkpointing = false")
        options = ["--model", SMOLLM2, "--data", data, "--out", Path(scratch, "out"), "--config", config]
        result = subprocess.check_output([Path(sys.executable).with_name("fibo"), "train-writer", *options], text=True)
        without_grammar("after", open_writer(result.strip()), ideas)


if __name__ == "__main__":
    parser, parts = argparse.ArgumentParser(description=__doc__), {"demo": demo, "smollm2": smollm2}
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--folder", type=Path, help=demo.__doc__)
    for part in (args := parser.parse_args()).parts:
        parts[part](args)
