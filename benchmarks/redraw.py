"""A redraw with sparse passes, finding its region included, beside a new render by diffusers. At real width and 1024².

FLOPs are counted at full depth, with the VAEs. The timed runs have fewer blocks, and no VAE or encoder.
"""

from dataclasses import dataclass

import torch
from common import ON_GPU, STATES, TEXT_TOKENS, options, row, timed, transformer_pair
from diffusers import BriaFiboTransformer2DModel
from flops import compare, flops
from step import STEPS, Step

from fibo_model.checkpoint.variants import Defaults
from fibo_model.networks.sparse import SparsePasses, kept_bytes
from fibo_model.networks.transformer import Transformer, TransformerConfig, context_for
from fibo_model.networks.vae import Vae, VaeConfig
from fibo_model.regions.canvas import Canvas
from fibo_model.regions.changes import LEVELS, changed_cells
from fibo_model.regions.painter import PipelinePainter
from fibo_model.sampling.pipeline import Pipeline
from support.oracle import velocity
from support.tiny import wan_vae

SIZE, EDIT_STEPS = 1024, 30
SIXTH = (torch.arange(64 * 64) < 64 * 64 // 6 + 1).view(64, 64)
ENCODER_FLOPS = 2 * 2.81e9 * TEXT_TOKENS  # SmolLM3-3B without its embedding, for one caption


def sparse_run(step, region, steps):
    """The FLOPs of all of a run's passes, from those of a full and a sparse one for each caption."""
    passes, total = SparsePasses(region, torch.linspace(1, 0, steps + 1).tolist(), lambda: torch.inf), 0
    for text in step.texts:
        context = context_for(step.ours.config, text[0].shape[1], step.latent, step.references)
        inputs = step.latent, text, [rows[:1] for rows in step.table], context, step.references
        full, sparse = (flops(lambda i=inputs: passes.denoise(step.ours, id(i[1]), 1, *i)) for _ in range(2))
        total += len(passes.starts) * full + (steps - len(passes.starts)) * sparse
    return total + flops(step.prepare)


def count():
    with torch.device("meta"):
        theirs = BriaFiboTransformer2DModel(in_channels=48, num_layers=8, num_single_layers=38)
        ours, vae, their_vae = Transformer(TransformerConfig()), Vae(VaeConfig()), wan_vae(160, 256, 2)
        latent, pixels = torch.empty(1, 48, 64, 64), torch.empty(1, 3, SIZE, SIZE)
    their_decode, decode = flops(lambda: their_vae.decode(latent[:, :, None])), flops(lambda: vae.decode(latent))
    encode, step = flops(lambda: vae.encode(pixels)), Step(ours, theirs, SIZE)
    probe = flops(lambda: step.our_pass(step.texts[1])) + flops(lambda: ours.project_text(step.states[1]))
    render = STEPS * flops(lambda: velocity(theirs, *step.their_inputs)) + their_decode + ENCODER_FLOPS
    around = 2 * len(LEVELS) * probe + encode + decode + 2 * ENCODER_FLOPS
    compare("a redraw of a sixth, fast", render, around + sparse_run(step, SIXTH, STEPS))
    step = Step(ours, theirs, SIZE, reference_count=1)
    edit = EDIT_STEPS * flops(lambda: velocity(theirs, *step.their_inputs)) + their_decode + encode
    compare("an edit, fast", edit, sparse_run(step, torch.ones_like(SIXTH), EDIT_STEPS) + decode + encode)
    compare("an edit of a sixth, fast", edit, sparse_run(step, SIXTH, EDIT_STEPS) + decode + 2 * encode)
    outside = 2 * int((~SIXTH).sum()) + TEXT_TOKENS + 1
    row("kept for a redraw, in bf16", f"{kept_bytes(ours.config, outside, torch.bfloat16) / 1e9:.1f} GB")


@dataclass(kw_only=True)
class TransformerOnly(PipelinePainter):
    def encode(self, picture):
        return torch.randn(1, 48, 64, 64)

    def encode_text(self, text):
        return torch.randn(TEXT_TOKENS if text else 1, STATES, 2048, dtype=self.pipeline.dtype)


def time_both(args):
    ours, theirs = transformer_pair(args.blocks, args.dtype)
    pipeline = Pipeline(ours, None, None, None, theirs.device, args.dtype, Defaults(), places_weights=False)
    painter, step = TransformerOnly.of(pipeline, fast=True), Step(ours, theirs, SIZE)
    before, after = ({"short_description": text} for text in ("before", "after"))

    def redraw():
        canvas = Canvas(painter, torch.zeros(3, SIZE, SIZE))
        with painter.reading([before, after]):
            changed_cells(canvas, before, [after], widespread=False)  # random weights find no sixth by themselves
            painter.draw(canvas.latent, after, SIXTH)

    if ON_GPU:  # whose first use of each shape is slow
        step.time_theirs(1)
        redraw()
    their_seconds = sum(step.time_theirs(1)[0] for _ in range(args.their_steps)) * STEPS / args.their_steps
    seconds, _ = timed(redraw, 1)
    row("seconds", f"{their_seconds:.4g}", f"{seconds:.4g}", f"{their_seconds / seconds:.2f}x")


if __name__ == "__main__":
    args = options(__doc__, [SIZE], cpu_dtype=torch.float32, their_steps=STEPS)
    with torch.inference_mode():
        count()
        if args.their_steps:
            time_both(args)
