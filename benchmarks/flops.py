"""Floating-point operations at full size, ours beside diffusers'. Unlike a CPU's times, these carry over to a GPU.

PyTorch counts the matrix products, convolutions and attention of the real code, which runs on tensors without data.
"""

from unittest.mock import patch

import torch
from common import STATES, TEXT_TOKENS, row
from diffusers import BriaFiboTransformer2DModel
from fusion import SIDE, PlainFusion, fusion_config
from peft import LoraConfig
from step import STEPS, Step
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode
from transformers import SmolLM3Config, SmolLM3ForCausalLM

from fibo_model.networks.cpu import Processor
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import Vae, VaeConfig
from fibo_model.training.adapters import lora_pairs, with_lora
from fibo_model.training.config import TrainConfig
from support.oracle import velocity
from support.tiny import wan_vae

RANK = 64


def attention_flops(query, key, *_, **__):
    batch, heads, queries, width = query
    return 4 * batch * heads * queries * key[2] * width


# PyTorch has formulas only for its GPU kernels. The backward pass has five products to the forward's two.
ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention_flops,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, *x, **__: attention_flops(*x) * 2.5,
}


def flops(run):
    with FlopCounterMode(display=False, custom_mapping=ATTENTION) as counter:
        run()
    return counter.get_total_flops()


def compare(name, theirs, ours):
    row(name, f"{theirs / 1e12:.1f}", f"{ours / 1e12:.1f}", f"{theirs / ours:.2f}x")


@torch.no_grad()
def sampling(ours, theirs, size, references=0):
    step = Step(ours, theirs, size, reference_count=references)
    negative, caption = (flops(lambda text=text: step.our_pass(text)) for text in step.texts)
    our_flops = negative + caption + flops(step.prepare) / STEPS
    compare(
        f"a step at {size}², {references} references", flops(lambda: velocity(theirs, *step.their_inputs)), our_flops
    )
    row("  of which the caption's pass, and the negative's", "", f"{caption / 1e12:.1f}, {negative / 1e12:.1f}", "")


@torch.no_grad()
def decoding(size):
    latent, theirs, ours = torch.empty(1, 48, 1, size // 16, size // 16), wan_vae(160, 256, 2), Vae(VaeConfig())
    compare(f"a decode at {size}²", flops(lambda: theirs.decode(latent)), flops(lambda: ours.decode(latent[:, :, 0])))


def lora_step(ours, theirs, size):
    """One pass, forward and backward. Bria's recipe also runs both encoders, and ours has run them ahead."""
    latent, states = torch.empty(1, 48, size // 16, size // 16), torch.empty(1, TEXT_TOKENS, STATES, 2048)
    ours, sigma = with_lora(ours, TrainConfig(rank=RANK), torch.float32, None, {}), torch.ones(1)
    with patch.object(torch.nn.Module, "to", lambda module, *_, **__: module):  # which fails on tensors without data
        theirs.add_adapter(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=[*lora_pairs(ours)]))
    theirs.enable_gradient_checkpointing()
    their_flops = flops(lambda: velocity(theirs, latent, states, sigma).sum().backward())
    their_flops += flops(lambda: wan_vae(160, 256, 2).encode(torch.empty(1, 3, 1, size, size)))
    encoder = SmolLM3ForCausalLM(SmolLM3Config(pad_token_id=None))
    mask = {"full_attention": None}  # made ahead, since making it would read the values
    their_flops += flops(lambda: encoder(inputs_embeds=torch.empty(1, TEXT_TOKENS, 2048), attention_mask=mask))
    for recomputed in (46, 26, 0):
        for index, block in enumerate(ours.blocks):
            block.recompute, block.keeps_products = True, index >= recomputed
        our_flops = flops(lambda: ours(latent, states, sigma).sum().backward())
        compare(f"a LoRA pass at {size}², {recomputed} blocks recomputed", their_flops, our_flops)


def fusion():
    """A training step of the paper's ablation, at its full depth."""
    config, counts = fusion_config(8, 20), []
    inputs = torch.empty(1, 48, SIDE, SIDE), torch.empty(1, TEXT_TOKENS, STATES, 2048), torch.ones(1)
    for network in (PlainFusion(config, along_tokens=True), PlainFusion(config, along_tokens=False)):
        counts.append(flops(lambda network=network: network(*inputs).sum().backward()))
    compare("TokenFusion, and DimFusion with no work skipped", *counts)


if __name__ == "__main__":
    print("| TFLOP | diffusers | ours | ratio |\n|---|---|---|---|")
    with FakeTensorMode(allow_non_fake_inputs=True), patch("fibo_model.networks.cpu._processor", Processor()):
        theirs = BriaFiboTransformer2DModel(in_channels=48, num_layers=8, num_single_layers=38).requires_grad_(False)
        ours = Transformer(TransformerConfig()).requires_grad_(False)
        for size, references in ((512, 0), (1024, 0), (512, 1), (1024, 1)):
            sampling(ours, theirs, size, references)
        for size in (512, 1024):
            decoding(size)
        lora_step(ours, theirs, 1024)
        fusion()
