"""Small random checkpoints that diffusers saves, and diffusers' images from them."""

import re

import numpy as np
import torch
from PIL import Image

CAPTION = {
    "short_description": "A red café chair (old:1.2) // embedding:none",
    "objects": [{"description": "a chair", "location": "center"}],
    "aesthetics": {"preference_score": "very high", "aesthetic_score": "very high"},
}


SCHEDULERS = [
    {"shift": 6.0},
    {
        "use_dynamic_shifting": True,
        "base_shift": 1.5,
        "max_shift": 3.0,
        "base_image_seq_len": 1024,
        "max_image_seq_len": 8192,
    },
    {"use_dynamic_shifting": True, "time_shift_type": "linear"},
]


def lively(module, seed):
    """At default initialisation the caption hardly reaches the image, and a wrong one would pass any parity test."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in module.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if name.endswith("bias"):
            weight.data = 0.1 * noise
        elif weight.numel() == len(weight):
            weight.data = (2.5 if "_q." in name else 1) + 0.2 * noise  # sharp attention tells tokens apart
        elif "embed_tokens" in name:
            weight.data = noise
        else:
            fan_in = weight[0].numel() // (weight.shape[2] if weight.ndim == 5 else 1)
            weight.data = noise / fan_in**0.5 * (0.5 if "decoder.conv_out" in name else 1)
    return module.eval().requires_grad_(False)


def byte_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<pad>"]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")


def wan_vae(width=8, decoder_width=12, blocks=1, statistics=None):
    from diffusers import AutoencoderKLWan

    from fibo_model.networks.vae import LATENT_MEAN, LATENT_STD

    mean, std = statistics or (LATENT_MEAN, LATENT_STD)
    return AutoencoderKLWan(
        base_dim=width, decoder_base_dim=decoder_width, z_dim=48, num_res_blocks=blocks, is_residual=True,
        in_channels=12, out_channels=12, patch_size=2, scale_factor_spatial=16, latents_mean=[*mean],
        latents_std=[*std],
    )  # fmt: skip


def scheduler():
    from diffusers import FlowMatchEulerDiscreteScheduler

    return FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)


def tiny_pipeline(dual=2, single=3, layers=2, seed=0, statistics=None):
    from diffusers import BriaFiboPipeline, BriaFiboTransformer2DModel
    from transformers import SmolLM3Config, SmolLM3ForCausalLM

    transformer = BriaFiboTransformer2DModel(
        in_channels=48, num_layers=dual, num_single_layers=single, attention_head_dim=32, num_attention_heads=2,
        joint_attention_dim=32, text_encoder_dim=16, axes_dims_rope=[4, 14, 14],
    )  # fmt: skip
    sizes = SmolLM3Config(
        hidden_size=16, intermediate_size=32, num_hidden_layers=layers, num_attention_heads=2, num_key_value_heads=1
    )
    pipeline = BriaFiboPipeline(
        lively(transformer, seed),
        scheduler(),
        lively(wan_vae(statistics=statistics), 1),
        lively(SmolLM3ForCausalLM(sizes), 2),
        byte_tokenizer(),
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def reference(pipeline, prompt, width=64, height=64, steps=4, cfg=5.0, seed=7, negative="", **more):
    """diffusers' images [B, H, W, 3] in 0..1."""
    generator = torch.Generator().manual_seed(seed)
    options = {"guidance_scale": cfg, "negative_prompt": negative, "generator": generator, "output_type": "np"}
    return pipeline(prompt, height, width, steps, **options, **more).images


def psnr(a, b):
    a, b = (np.asarray(x, float) / 255 if isinstance(x, Image.Image) else np.asarray(x, float) for x in (a, b))
    assert a.shape == b.shape
    return -10 * np.log10(np.mean((a - b) ** 2) + 1e-20)


def relative_error(ours, theirs):
    return float((ours.float() - theirs.float()).norm() / theirs.float().norm())


def wan_names(tensors, blocks):
    """diffusers' VAE weights under Wan's original names."""
    parts = {"norm1": "residual.0", "conv1": "residual.2", "norm2": "residual.3", "conv2": "residual.6"}
    parts["conv_shortcut"] = "shortcut"
    fixed = {"post_quant_conv": "conv2", "quant_conv": "conv1", "conv_in": "conv1", "norm_out": "head.0"}
    fixed |= {"conv_out": "head.2", "mid_block.resnets.0": "middle.0", "mid_block.attentions.0": "middle.1"}
    fixed |= {
        "mid_block.resnets.1": "middle.2",
        "downsampler": f"resnets.{blocks}",
        "upsampler": f"resnets.{blocks + 1}",
    }

    def rename(name):
        name = re.sub(r"(resnets\.\d\.)(\w+)", lambda m: m[1] + parts[m[2]], name)
        name = re.sub("|".join(fixed), lambda m: fixed[m[0]], name)
        return re.sub(r"(down|up)_blocks\.(\d)\.resnets", r"\1samples.\2.\1samples", name)

    return {rename(name): tensor.contiguous() for name, tensor in tensors.items()}


def random_lora(transformer, prefix="transformer.", rank=2):
    """On every linear layer, so that it reaches those whose results we narrow or keep between steps."""
    generator, tensors = torch.Generator().manual_seed(3), {}
    for name, layer in transformer.named_modules():
        if isinstance(layer, torch.nn.Linear):
            down = torch.randn(rank, layer.in_features, generator=generator) / layer.in_features**0.5
            tensors[f"{prefix}{name}.lora_A.weight"] = down
            tensors[f"{prefix}{name}.lora_B.weight"] = torch.randn(layer.out_features, rank, generator=generator) / 8
    return tensors
