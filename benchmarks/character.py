"""What a LoRA learns on the demo model, through the nodes: a new shape, prior preservation, masks, the best step."""

import argparse
import tempfile
from pathlib import Path

from common import row

from fibo_model.cli.comfyui import find_comfyui
from support import characters
from support.server import comfyui

SHAPE = {"steps": 700, "learning_rate": 1.5e-3, "timestep_bias": 0.5, "caption_dropout": 0}
PARTS = {
    "shape": lambda comfy: characters.new_shape(comfy, 100, **SHAPE),
    "prior": lambda comfy: characters.new_shape(
        comfy, 100, **SHAPE | {"steps": 1000}, prior_weight=4, prior_class="yellow star", prior_images=240
    ),
    "masks": lambda comfy: {
        name: characters.mark_learned(comfy, 20, name == "masked", steps=200, timestep_bias=2)
        for name in ("unmasked", "masked")
    },
    "best": lambda comfy: characters.overfitting(comfy, 20, steps=600, schedule="constant", learning_rate=6e-3),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as base, comfyui(find_comfyui(), Path(base), "--cpu") as server:
        for part in parts:
            row(part, *(f"{name}: {value:.4g}" for name, value in PARTS[part](server).items()))
