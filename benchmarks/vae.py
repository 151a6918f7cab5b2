"""Decoding with the full-size Wan 2.2 VAE, beside diffusers and, where it is installed, ComfyUI's own."""

import sys

import torch
from common import DEVICE, ON_GPU, options, timed

from fibo_model.checkpoint.components import build, vae_weights
from fibo_model.checkpoint.files import Stored
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.networks.vae import Vae
from support.tiny import lively, relative_error, wan_names, wan_vae


def comfyui_decoder(tensors, dtype):
    sys.path.insert(0, str(find_comfyui()))
    from comfy.cli_args import args

    args.cpu = not ON_GPU
    import comfy.sd

    return comfy.sd.VAE(wan_names(tensors, 2), dtype=dtype).first_stage_model.to(DEVICE).decode


if __name__ == "__main__":
    args = options(__doc__, [512, 1024] if ON_GPU else [256, 512], torch.float32)
    theirs = lively(wan_vae(160, 256, 2), 0).to(args.dtype)
    ours = build(Vae, *vae_weights(Stored(None, theirs.state_dict(), {}))).to(DEVICE, args.dtype)
    others = {"ComfyUI": comfyui_decoder(theirs.state_dict(), args.dtype)} if find_comfyui() else {}
    theirs.to(DEVICE)
    others["diffusers"] = lambda latent: theirs.decode(latent).sample
    with torch.inference_mode():
        for size in args.sizes:
            latent = torch.randn(1, 48, 1, size // 16, size // 16, device=DEVICE, dtype=args.dtype)
            our_time, image = timed(lambda: ours.decode(latent[:, :, 0]).clamp(-1, 1), args.repeats)  # noqa: B023
            for name, decode in others.items():
                seconds, other = timed(lambda: decode(latent)[:, :, 0].clamp(-1, 1), args.repeats)  # noqa: B023
                print(
                    f"decode {size}²: {name} {seconds:.3f} s, ours {our_time:.3f} s, {seconds / our_time:.2f}x, "
                    f"relative difference {relative_error(image, other):.1e}",
                    flush=True,
                )
