"""Estimates of each network's working memory in bytes, without its weights."""

from typing import Any

import torch

from .transformer import TransformerConfig
from .vae import PATCH, VaeConfig

# Tensors of a token's width that are alive at a single block's peak: the streams and their norm (3), the attention's
# result (1), the MLP before and after its activation (8), and their concatenation (5), with a margin.
BLOCK_COPIES = 20
BACKWARD_COPIES = 24  # those that one block keeps for its backward pass
PRODUCT_COPIES = 8  # queries, keys, values, the attention's projection, and the MLP before its activation
# Tensors of the widest full-resolution feature map that are alive at the peak, with the convolution's workspace.
VAE_COPIES = 8


def sampling_bytes(config: TransformerConfig, tokens: int, dtype: torch.dtype) -> int:
    """For `tokens` of text and image together, over the whole batch."""
    return BLOCK_COPIES * tokens * config.dim * dtype.itemsize


def projected_text_bytes(config: TransformerConfig, tokens: int, dtype: torch.dtype) -> int:
    return (config.blocks + 1) * tokens * config.dim // 2 * dtype.itemsize


def encoder_bytes(sizes: Any, tokens: int, dtype: torch.dtype) -> int:
    """The text encoder's states twice, for stacking them, and the MLP's three hidden tensors."""
    return (
        tokens * (2 * (sizes.num_hidden_layers + 1) * sizes.hidden_size + 3 * sizes.intermediate_size) * dtype.itemsize
    )


def decode_bytes(config: VaeConfig, pixels: int, dtype: torch.dtype) -> int:
    return VAE_COPIES * pixels // PATCH**2 * config.decoder_widths[-2] * dtype.itemsize


def encode_bytes(config: VaeConfig, pixels: int, dtype: torch.dtype) -> int:
    return VAE_COPIES * pixels // PATCH**2 * config.encoder_widths[1] * dtype.itemsize


def training_bytes(config: TransformerConfig, tokens: int, dtype: torch.dtype, recompute: bool) -> int:
    """Activations only. Recomputing keeps each block's input and two results; one block at a time keeps everything."""
    copies = 3 * config.blocks + BACKWARD_COPIES if recompute else (config.blocks + 1) * BACKWARD_COPIES
    return copies * tokens * config.dim * dtype.itemsize


def kept_product_bytes(config: TransformerConfig, tokens: int, dtype: torch.dtype) -> int:
    """For one block that keeps all of its products, on top of `training_bytes`."""
    return PRODUCT_COPIES * tokens * config.dim * dtype.itemsize
