"""Training the demo's VAE on crops of its scenes."""

from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoint.files import Tensors
from ..checkpoint.wan import fold_upsampling, restate_latents
from ..files.pixels import to_tensor
from ..networks.vae import CHANNELS, SCALE, SelfAttention, Vae, VaeConfig
from .fitting import fit
from .scenes import SIDE, centre, draw, random_scene

CONFIG = VaeConfig(encoder_widths=(12, 12, 24, 64, 64), decoder_widths=(96, 96, 48, 24, 12), res_blocks=1)
BATCH = 8
NOISE = 0.35  # at most, on latents of about unit size: the decoder learns to forgive an imperfect sample


def _fresh_vae() -> Vae:
    vae = Vae(CONFIG)
    for name, layer in vae.named_modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            weight = torch.randn(layer.out_channels, layer.in_channels, *(min(k, 3) for k in layer.kernel_size))
            weight *= (0.3 if name.endswith(("conv2", "conv_out")) else 1) / weight[0].numel() ** 0.5
            layer.weight.data = fold_upsampling(weight) if isinstance(layer, nn.ConvTranspose2d) else weight
            nn.init.zeros_(layer.get_parameter("bias"))
    for layer in vae.modules():
        if isinstance(layer, SelfAttention):  # switched off, so that what is learned on crops holds at any size
            nn.init.zeros_(layer.proj.requires_grad_(False).get_parameter("weight"))
    return vae.to(memory_format=torch.channels_last)


def make_vae(steps: int, seed: int = 0) -> Tensors:
    """Weights whose latents have Wan 2.2's statistics."""
    torch.manual_seed(seed)
    rng, vae = Random(seed), _fresh_vae()
    scenes = [random_scene(rng) for _ in range(min(steps, 1500))]
    images = [to_tensor(draw(scene)).half() for scene in scenes]

    def crop(side: int) -> Tensor:
        index = rng.randrange(len(scenes))
        near = centre(rng.choice(scenes[index].things).location)
        x, y = (int(min(max(c - side / 2 + rng.gauss(0, 20), 0), SIDE - side)) // SCALE * SCALE for c in near)
        pixels = images[index][:, y : y + side, x : x + side].float()
        if rng.random() < 0.2:  # other palettes, for the looks that a LoRA may be asked to learn
            pixels = (torch.rand(3, 3) ** 3 * 0.8) @ pixels.flatten(1) + 0.2 * torch.rand(3, 1)
        return pixels.reshape(3, side, side).clamp(0, 1) * 2 - 1

    def loss_at(progress: float) -> Tensor:
        side, count = (64, BATCH) if progress < 0.6 else (112, BATCH // 2)
        pixels = torch.stack([crop(side) for _ in range(count)])
        latent = vae.encode(pixels)
        decoded = vae.decode(latent + NOISE * torch.rand(count, 1, 1, 1) * torch.randn_like(latent))
        return F.smooth_l1_loss(decoded, pixels, beta=0.05) + 0.003 * latent.square().mean()

    fit(vae, loss_at, steps, 4e-3, "VAE")
    with torch.no_grad():
        latents = torch.cat([vae.encode(image[None].float() * 2 - 1) for image in images[:64]])
    mean = latents.mean((0, 2, 3))
    # One deviation for all channels keeps the unimportant ones small.
    return restate_latents(vae.state_dict(), mean.tolist(), [float((latents - mean[:, None, None]).std())] * CHANNELS)
