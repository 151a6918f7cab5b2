"""The paper's efficiency claim: a training step with DimFusion, and with TokenFusion, at the ablation's width.

TokenFusion appends each LLM layer's tokens to the text along the sequence, where DimFusion joins them along the width.
"""

import argparse
from unittest.mock import patch

import torch
import torch.nn.functional as F
from common import DEVICE, ON_GPU, STATES, TEXT_TOKENS, timed
from torch import nn

from fibo_model.networks import transformer
from fibo_model.networks.transformer import Projection, Transformer, TransformerConfig, adaptive_norm, context_for

SIDE = 256 // 16


def fusion_config(dual_blocks, single_blocks):
    return TransformerConfig(head_dim=64, dual_blocks=dual_blocks, single_blocks=single_blocks, rope_axes=(4, 30, 30))


def whole_text(_host, layer, x, length):
    """In place of `linear_half_text`: all of a block's text output, as the paper's code computes it."""
    return layer(x).split([length, x.shape[1] - length], 1)


class PlainFusion(Transformer):
    """Our blocks without the work that we skip. `fuse` joins the text with one layer's projected states."""

    def __init__(self, config, along_tokens):
        super().__init__(config)
        self.along_tokens, self.single_transformer_blocks[-1].last = along_tokens, False
        if along_tokens:
            self.caption_projection = nn.ModuleList(
                Projection(self.host, config.text_dim, config.dim, bias=False) for _ in range(config.blocks)
            )

    def fuse(self, text, layer):
        length, width = layer.shape[1:]
        return (
            torch.cat([text[:, :length], layer], 1) if self.along_tokens else torch.cat([text[..., :width], layer], 2)
        )

    def forward(self, latent, states, sigmas):
        context = context_for(self.config, states.shape[1] * (1 + self.along_tokens), latent, ())
        *modulations, last = self.modulate(sigmas, latent.dtype)
        text = self.context_embedder(states[:, :, -2:].flatten(2))
        image = self.x_embedder(latent.flatten(2).transpose(1, 2))
        with patch.object(transformer, "linear_half_text", whole_text):
            for index, (block, project) in enumerate(zip(self.blocks, self.caption_projection)):
                text, image = block(self.fuse(text, project(states[:, :, index])), image, modulations[index], context)
        scale, shift = last.chunk(2, -1)
        return self.proj_out(adaptive_norm(image, shift, scale)).transpose(1, 2).reshape(latent.shape)


def step_time(network, batch, repeats):
    """Forward, backward and AdamW."""
    dtype = torch.bfloat16 if ON_GPU else torch.float32
    for parameter in network.to(DEVICE).parameters():
        nn.init.normal_(parameter, std=0.02)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    latent = torch.randn(batch, 48, SIDE, SIDE, device=DEVICE, dtype=dtype)
    states = torch.randn(batch, TEXT_TOKENS, STATES, 2048, device=DEVICE, dtype=dtype)

    def step():
        F.mse_loss(network(latent, states, torch.rand(batch, device=DEVICE)), latent).backward()
        optimizer.step()
        optimizer.zero_grad()

    return timed(step, repeats)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, nargs=2, default=(8, 20) if ON_GPU else (2, 5), help="dual, single")
    parser.add_argument("--batch", type=int, default=4 if ON_GPU else 1)
    parser.add_argument("--repeats", type=int, default=4 if ON_GPU else 2, help="the fastest counts")
    args = parser.parse_args()
    config = fusion_config(*args.blocks)
    tokens = step_time(PlainFusion(config, along_tokens=True), args.batch, args.repeats)
    print(f"{vars(args)}\nTokenFusion {tokens:.3f} s", flush=True)
    for name, make in (
        ("DimFusion", lambda: PlainFusion(config, False)),
        ("as we run it", lambda: Transformer(config)),
    ):
        seconds = step_time(make(), args.batch, args.repeats)
        print(f"{name} {seconds:.3f} s, {tokens / seconds:.2f}x (the paper: 1.6x)", flush=True)
