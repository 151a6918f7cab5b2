"""Reference images of several shapes, and diffusers' edits of them."""

import torch
from PIL import Image, ImageDraw, ImageFilter

from fibo_model.caption import to_wire, with_scores
from fibo_model.demo.scenes import draw
from support.data import scenes

INSTRUCTION = "Make it {red}, café style"
WIRE = to_wire(with_scores({"edit_instruction": INSTRUCTION}))
PICTURES = [draw(scene).resize(size) for scene, size in zip(scenes(4, 1), [(100, 70), (48, 80), (64, 64), (260, 130)])]
PHOTO_WIRE = to_wire(with_scores({"style_medium": "photograph", "edit_instruction": INSTRUCTION}))
MASKED_WIRE = to_wire(with_scores({"edit_instruction": f"In the masked area: {INSTRUCTION}"}))
MASK = Image.new("L", PICTURES[0].size)
ImageDraw.Draw(MASK).ellipse((10, 10, 70, 60), 255)
MASK = MASK.filter(ImageFilter.BoxBlur(2))


def edited(oracle, images, mask=None, size=(96, 64), steps=4, cfg=5.0, wire=None):
    from diffusers import BriaFiboEditPipeline

    pipeline = BriaFiboEditPipeline(**oracle.components)
    pipeline.set_progress_bar_config(disable=True)
    options = {"guidance_scale": cfg, "generator": torch.Generator().manual_seed(7), "output_type": "np"}
    return pipeline(
        wire or (MASKED_WIRE if mask else WIRE), [*images], mask, size[1], size[0], steps, **options
    ).images[0]
