"""Whole runs of the fast template beside diffusers' loop, on the demo model: 50 steps at CFG 5.

What EasyCache skips depends on trained weights, so random ones at the real width would tell nothing.
"""

import in_comfyui
import torch
import torch.nn.functional as F
from common import row, timed
from diffusers import BriaFiboTransformer2DModel
from in_comfyui import SCENES, demo_images, demo_parts, nearness

from fibo_model.caption import to_wire, with_scores
from fibo_model.demo.wording import describe
from support.browser import template
from support.inside import encode, ksampler
from support.oracle import text_arguments, velocity

STEPS, SIZE = 50, 256
FAST_SCENES = SCENES[:20]


def with_the_templates_nodes(model):
    from comfy_extras.nodes_custom_sampler import CFGOverride
    from comfy_extras.nodes_easycache import EasyCacheNode

    subgraphs = template("fibo_text_to_image_fast")["definitions"]["subgraphs"]
    values = {node["type"]: node.get("widgets_values") for each in subgraphs for node in each["nodes"]}
    return EasyCacheNode.execute(CFGOverride.execute(model, *values["CFGOverride"])[0], *values["EasyCache"])[0]


def passes_and_images():
    """With the template's own settings: the passes a run makes for the negative and the caption, and its images."""
    (model, clip), passes = demo_parts(), [0, 0]

    def count(_block, arguments):
        passes[arguments[0].shape[1] > 1] += 1 / len(FAST_SCENES)

    fast = with_the_templates_nodes(model)
    expected = demo_images(model, clip, STEPS, 5.0, FAST_SCENES)
    model.model.diffusion_model.blocks[0].register_forward_pre_hook(count)
    return passes, nearness(demo_images(fast, clip, STEPS, 5.0, FAST_SCENES), expected)


def diffusers_run(transformer, positive, negative):
    """As its pipeline: one batch of both captions, with the negative padded and masked."""
    length = positive.shape[1]
    text = text_arguments(transformer, torch.cat([F.pad(negative, (0, 0, 0, 0, 0, length - 1)), positive]))
    mask = torch.ones(2, 1, 1, length + (SIZE // 16) ** 2, dtype=torch.bool)
    mask[0, ..., 1:length] = False
    x = torch.randn(1, 48, SIZE // 16, SIZE // 16)
    for sigma in torch.linspace(1, 1 / STEPS, STEPS):
        against, towards = velocity(transformer, torch.cat([x, x]), text, sigma.expand(2), mask).chunk(2)
        x = x - torch.lerp(against, towards, 5) / STEPS


if __name__ == "__main__":
    with torch.inference_mode():
        in_comfyui.FLAGS[:] = ["--fp32-unet"]
        model, clip = demo_parts()
        fast, config, seconds = with_the_templates_nodes(model), model.model.config, [0, 0]
        theirs = BriaFiboTransformer2DModel(
            in_channels=48,
            num_layers=config.dual_blocks,
            num_single_layers=config.single_blocks,
            attention_head_dim=config.head_dim,
            num_attention_heads=config.heads,
            joint_attention_dim=2 * config.text_dim,
            text_encoder_dim=config.text_dim,
            axes_dims_rope=list(config.rope_axes),
        )
        theirs.load_state_dict(model.model.diffusion_model.state_dict())
        for seed, scene in enumerate(FAST_SCENES[:8]):
            texts = [encode(clip, text).float() for text in (to_wire(with_scores(describe(scene))), "")]
            states = [each.unflatten(-1, (-1, config.text_dim)) for each in texts]
            seconds[0] += timed(lambda s=states: diffusers_run(theirs, *s), 1)[0]
            seconds[1] += timed(lambda t=texts, n=seed: ksampler(fast, *t, SIZE, STEPS, 5.0, n), 1)[0]
    row("seconds", f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[0] / seconds[1]:.2f}x")
    with torch.inference_mode():
        passes, quality = passes_and_images()
    row(f"{passes[1]:.1f} passes of the caption and {passes[0]:.1f} of the negative", quality)
