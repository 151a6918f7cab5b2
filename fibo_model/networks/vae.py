"""The Wan 2.2 VAE for still images: 2D throughout, with diffusers' module names.

`checkpoint.wan` turns the published video weights into these. Activations are kept channels-last, which suits both
the convolutions and the norms.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from .host import TORCH, Host

SCALE = 16  # pixels to a latent cell, along each side
PATCH = 2
EPS = 1e-12

# Per-channel statistics of Wan 2.2's latents. A VAE that states others is converted to these when it loads.
# fmt: off
LATENT_MEAN = (
    -0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174, 0.1838, 0.1557, -0.1382, 0.0542, 0.2813, 0.0891,
    0.1570, -0.0098, 0.0375, -0.1825, -0.2246, -0.1207, -0.0698, 0.5109, 0.2665, -0.2108, -0.2158, 0.2502,
    -0.2055, -0.0322, 0.1109, 0.1567, -0.0729, 0.0899, -0.2799, -0.1230, -0.0313, -0.1649, 0.0117, 0.0723,
    -0.2839, -0.2083, -0.0520, 0.3748, 0.0152, 0.1957, 0.1433, -0.2944, 0.3573, -0.0548, -0.1681, -0.0667,
)
LATENT_STD = (
    0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
    0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
    0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
    0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744,
)
# fmt: on
CHANNELS = len(LATENT_MEAN)

# Frames that the video model merges or makes at each of its three changes of resolution. Its shortcuts depend on it.
FRAMES_DOWN = (1, 2, 2)
FRAMES_UP = (2, 2, 1)


@dataclass(frozen=True)
class VaeConfig:
    """The defaults are the published model. Widths are those after the first convolution and after each stage."""

    encoder_widths: tuple[int, ...] = (160, 160, 320, 640, 640)
    decoder_widths: tuple[int, ...] = (1024, 1024, 1024, 512, 256)
    res_blocks: int = 2


def normalize(latent: Tensor) -> Tensor:
    """From the VAE's latents [B, C, h, w] to the transformer's."""
    return (latent - latent.new_tensor(LATENT_MEAN)[:, None, None]) / latent.new_tensor(LATENT_STD)[:, None, None]


def denormalize(latent: Tensor) -> Tensor:
    return latent * latent.new_tensor(LATENT_STD)[:, None, None] + latent.new_tensor(LATENT_MEAN)[:, None, None]


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def activate(norm: nn.Module, x: Tensor) -> Tensor:
    return F.silu(norm(x.permute(0, 2, 3, 1)), inplace=not torch.is_grad_enabled()).permute(0, 3, 1, 2)


class ResBlock(nn.Module):
    def __init__(self, host: Host, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = host.RMSNorm(inputs, eps=EPS), host.Conv2d(inputs, outputs, 3, padding=1)
        self.norm2, self.conv2 = host.RMSNorm(outputs, eps=EPS), host.Conv2d(outputs, outputs, 3, padding=1)
        self.conv_shortcut = host.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(activate(self.norm2, self.conv1(activate(self.norm1, x)))).add_(self.conv_shortcut(x))


class SelfAttention(nn.Module):
    def __init__(self, host: Host, dim: int) -> None:
        super().__init__()
        self.norm = host.RMSNorm(dim, eps=EPS)
        self.to_qkv, self.proj = host.Conv2d(dim, 3 * dim, 1), host.Conv2d(dim, dim, 1)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.to_qkv(self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        q, k, v = rearrange(qkv, "b (n c) h w -> n b 1 (h w) c", n=3).contiguous()
        attended = TORCH.attention(q, k, v, None, None)  # a host's kernels may not take so wide a head
        return x + self.proj(rearrange(attended, "b (h w) c -> b c h w", h=x.shape[2]))


class Middle(nn.Module):
    def __init__(self, host: Host, dim: int) -> None:
        super().__init__()
        self.resnets = nn.ModuleList(ResBlock(host, dim, dim) for _ in range(2))
        self.attentions = nn.ModuleList([SelfAttention(host, dim)])

    def forward(self, x: Tensor) -> Tensor:
        return self.resnets[1](self.attentions[0](self.resnets[0](x)))


def res_blocks(host: Host, inputs: int, outputs: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(ResBlock(host, outputs if i else inputs, outputs) for i in range(count)))


def resampler(layer: nn.Module) -> Any:
    return nn.ModuleDict({"resample": nn.ModuleDict({"1": layer})})


class DownStage(nn.Module):
    """`frames` is None in the last stage, which keeps its resolution."""

    def __init__(self, host: Host, inputs: int, outputs: int, count: int, frames: int | None) -> None:
        super().__init__()
        self.frames, self.outputs = frames, outputs
        self.resnets = res_blocks(host, inputs, outputs, count)
        if frames:
            self.downsampler = resampler(host.Conv2d(outputs, outputs, 3, stride=2))

    def forward(self, x: Tensor) -> Tensor:
        y = self.resnets(x)
        if self.frames:
            y = self.downsampler.resample["1"](F.pad(y, (0, 1, 0, 1)))
        # The shortcut folds space and time into channels and averages groups of them; earlier frames are zero.
        side = 2 if self.frames else 1
        folded = rearrange(x, "b c (h i) (w j) -> b h w c 1 (i j)", i=side, j=side)
        folded = F.pad(folded, (0, 0, (self.frames or 1) - 1, 0))
        return y + folded.flatten(3).unflatten(3, (self.outputs, -1)).mean(-1).permute(0, 3, 1, 2)


class UpStage(nn.Module):
    """`frames` is None in the last stage, which keeps its resolution and has no shortcut."""

    def __init__(self, host: Host, inputs: int, outputs: int, count: int, frames: int | None) -> None:
        super().__init__()
        self.frames = frames
        self.resnets = res_blocks(host, inputs, outputs, count)
        if frames:  # nearest-neighbour doubling and a 3×3 convolution in one, at 4/9 of the work
            self.upsampler = resampler(host.ConvTranspose2d(outputs, outputs, 4, stride=2, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        if not self.frames:
            return self.resnets(x)
        y = self.upsampler.resample["1"](self.resnets(x))
        # The shortcut repeats channels and unfolds them into time and space; a still is the last frame.
        slots = torch.arange(y.shape[1] * self.frames * 4, device=x.device)
        source = (slots // (len(slots) // x.shape[1])).view(-1, self.frames, 2, 2)[:, -1]
        for row in range(2):
            for column in range(2):
                y[:, :, row::2, column::2] += x.permute(0, 2, 3, 1)[..., source[:, row, column]].permute(0, 3, 1, 2)
        return y


class Encoder(nn.Module):
    def __init__(self, host: Host, widths: tuple[int, ...], count: int) -> None:
        super().__init__()
        self.conv_in = host.Conv2d(3 * PATCH**2, widths[0], 3, padding=1)
        stages = zip(pairwise(widths), (*FRAMES_DOWN, None))
        self.down_blocks = nn.Sequential(*(DownStage(host, *pair, count, frames) for pair, frames in stages))
        self.mid_block = Middle(host, widths[-1])
        self.norm_out = host.RMSNorm(widths[-1], eps=EPS)
        self.conv_out = host.Conv2d(widths[-1], 2 * CHANNELS, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv_out(activate(self.norm_out, self.mid_block(self.down_blocks(self.conv_in(x)))))


class Decoder(nn.Module):
    def __init__(self, host: Host, widths: tuple[int, ...], count: int) -> None:
        super().__init__()
        self.conv_in = host.Conv2d(CHANNELS, widths[0], 3, padding=1)
        self.mid_block = Middle(host, widths[0])
        stages = zip(pairwise(widths), (*FRAMES_UP, None))
        self.up_blocks = nn.Sequential(*(UpStage(host, *pair, count, frames) for pair, frames in stages))
        self.norm_out = host.RMSNorm(widths[-1], eps=EPS)
        self.conv_out = host.Conv2d(widths[-1], 3 * PATCH**2, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv_out(activate(self.norm_out, self.up_blocks(self.mid_block(self.conv_in(x)))))


class Vae(nn.Module):
    def __init__(self, config: VaeConfig, host: Host = TORCH) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(host, config.encoder_widths, config.res_blocks)
        self.quant_conv = host.Conv2d(2 * CHANNELS, 2 * CHANNELS, 1)
        self.post_quant_conv = host.Conv2d(CHANNELS, CHANNELS, 1)
        self.decoder = Decoder(host, config.decoder_widths, config.res_blocks + 1)

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W] in −1..1 -> the posterior's mean [B, 48, H/16, W/16]."""
        patches = rearrange(pixels, "b c (h i) (w j) -> b (c j i) h w", i=PATCH, j=PATCH)
        return self.quant_conv(self.encoder(channels_last(patches)))[:, :CHANNELS].contiguous()

    def decode(self, latent: Tensor) -> Tensor:
        """The inverse of `encode`, not clamped."""
        patches = self.decoder(self.post_quant_conv(channels_last(latent)))
        return rearrange(patches, "b (c j i) h w -> b c (h i) (w j)", i=PATCH, j=PATCH)
