"""FIBO's DimFusion transformer (arXiv 2511.06876). Module names are diffusers', so checkpoints and LoRAs load as is.

A pass is split by what each part depends on, so that a sampler runs each only as often as it must: `project_text`
once a caption, `modulate` once a schedule, `rope` once a size, and `denoise` every step.

Shapes: B batch, L text tokens, N image tokens, D width, S encoder states of width E.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .host import TORCH, Host, product
from .recompute import recomputed

EPS = 1e-6
TIME_FEATURES = 256
TIMESTEPS = 1000  # the network sees sigma × 1000
MLP_RATIO = 4
Grid = tuple[int, int, int]  # an image's plane, rows and columns


@dataclass(frozen=True)
class TransformerConfig:
    """The defaults are the published model."""

    channels: int = 48
    heads: int = 24
    head_dim: int = 128
    dual_blocks: int = 8
    single_blocks: int = 38
    text_dim: int = 2048
    rope_axes: tuple[int, ...] = (16, 56, 56)
    rope_theta: float = 10000
    time_theta: float = 10000

    @property
    def dim(self) -> int:
        return self.heads * self.head_dim

    @property
    def blocks(self) -> int:
        return self.dual_blocks + self.single_blocks


class Context(NamedTuple):
    """What every block of one pass shares."""

    rope: Tensor  # [L + N, 1, head_dim / 2, 2, 2]
    targets: int  # how many of the image tokens, at the end, are being denoised; the others are references
    mask: Tensor | None = None  # [B, 1, 1, L + N], False at padding
    options: Any = None  # the host's, handed back to its attention
    compiled: Callable[..., tuple[Tensor, Tensor]] | None = None  # runs a block in place of its own call
    kept: Callable[..., tuple[Tensor, Tensor]] | None = None  # keeps an attention's keys and values, or adds kept ones


@lru_cache(maxsize=8)
def rope(config: TransformerConfig, text_length: int, grids: tuple[Grid, ...], device: torch.device) -> Tensor:
    """Rotations for text at position (0, 0, 0) and each grid's tokens at (plane, row, column)."""
    with torch.inference_mode(False):  # training may be handed a table that sampling cached
        image = torch.cat(
            [torch.cartesian_prod(torch.tensor([p]), torch.arange(h), torch.arange(w)) for p, h, w in grids]
        )
        positions = F.pad(image, (0, 0, text_length, 0)).double()
        angles = [
            positions[:, axis, None] * config.rope_theta ** (-torch.arange(0, size, 2).double() / size)
            for axis, size in enumerate(config.rope_axes)
        ]
        cos, sin = (wave(torch.cat(angles, -1)).float() for wave in (torch.cos, torch.sin))
        return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))[:, None].to(device)


def context_for(config: TransformerConfig, text_length: int, latent: Tensor, references: Sequence[Tensor]) -> Context:
    """The references, on planes 1, 2, …, go before the target, on plane 0. Attention doesn't see the order."""
    planes = (*enumerate(references, 1), (0, latent))
    grids = tuple((plane, x.shape[-2], x.shape[-1]) for plane, x in planes)
    return Context(rope(config, text_length, grids, latent.device), latent.shape[-2] * latent.shape[-1])


def gelu(x: Tensor) -> Tensor:
    """In place, unless a gradient is wanted."""
    return (F.gelu if torch.is_grad_enabled() else torch.ops.aten.gelu_)(x, approximate="tanh")


def adaptive_norm(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """In the modulation's dtype, even where the residual stream `x` is wider."""
    if len(shift) == 1:  # one timestep for the whole batch: the norm's own kernel can apply it
        weight, bias = 1 + scale.flatten().to(x.dtype), shift.flatten().to(x.dtype)
        return F.layer_norm(x, x.shape[-1:], weight, bias, EPS).to(shift.dtype)
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=EPS), 1 + scale).to(shift.dtype)


def add_gated(x: Tensor, gate: Tensor, update: Tensor) -> Tensor:
    """The residual sum, over as many features as `update` has. It can outgrow float16, so there it is float32."""
    width = update.shape[-1]
    x = x.float() if x.dtype == torch.float16 else x
    return torch.addcmul(x[..., :width], gate[..., :width], update)


def linear_half_text(host: Host, layer: Any, x: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """`layer(x)` split after `length` text tokens, without the text features that DimFusion would overwrite."""

    def narrowed(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        half = len(weight) // 2
        text = product(F.linear, x[:, :length].contiguous(), weight[:half], bias[:half])
        return text, product(F.linear, x[:, length:].contiguous(), weight, bias) if length < x.shape[1] else text[:, :0]

    if length and hasattr(layer, "half_text"):  # a LoRA that is being trained
        return layer.half_text(x, length)
    if length and (parts := host.with_weights(layer, x, narrowed)) is not None:
        return parts
    y = layer(x)
    return y[:, :length, : y.shape[-1] // 2], y[:, length:]


class Projection(nn.Module):
    def __init__(self, host: Host, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = host.Linear(inputs, outputs, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x)


class FeedForward(nn.Module):
    def __init__(self, host: Host, dim: int) -> None:
        super().__init__()
        first = nn.ModuleDict({"proj": host.Linear(dim, MLP_RATIO * dim)})
        self.net: Any = nn.ModuleList([first, nn.Identity(), host.Linear(MLP_RATIO * dim, dim)])

    def hidden(self, x: Tensor) -> Tensor:
        return gelu(self.net[0].proj(x))

    @property
    def out(self) -> nn.Module:
        return self.net[2]


class Attention(nn.Module):
    def __init__(self, host: Host, config: TransformerConfig, dual: bool) -> None:
        super().__init__()
        self.host, self.heads, dim = host, config.heads, config.dim
        self.to_q, self.to_k, self.to_v = (host.Linear(dim, dim) for _ in range(3))
        self.norm_q, self.norm_k = (host.RMSNorm(config.head_dim, eps=EPS) for _ in range(2))
        if dual:
            self.add_q_proj, self.add_k_proj, self.add_v_proj = (host.Linear(dim, dim) for _ in range(3))
            self.norm_added_q, self.norm_added_k = (host.RMSNorm(config.head_dim, eps=EPS) for _ in range(2))
            self.to_out = nn.ModuleList([host.Linear(dim, dim)])
            self.to_add_out = host.Linear(dim, dim)

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1))

    def forward(self, queries: Tensor, x: Tensor, context: Context, text: Tensor | None = None) -> Tensor:
        """`queries` is a suffix of `x`. A dual block's `text` goes in front, through its own weights."""
        q = self.host.norm_and_rotate(self.norm_q, self.split(self.to_q(queries)), context.rope[-queries.shape[1] :])
        k = self.host.norm_and_rotate(self.norm_k, self.split(self.to_k(x)), context.rope[-x.shape[1] :])
        v = self.split(self.to_v(x))
        if text is not None:  # at position zero, so not rotated
            q = torch.cat([self.norm_added_q(self.split(self.add_q_proj(text))), q], 1)
            k = torch.cat([self.norm_added_k(self.split(self.add_k_proj(text))), k], 1)
            v = torch.cat([self.split(self.add_v_proj(text)), v], 1)
        if context.kept:
            k, v = context.kept(self, k, v)
        q, k, v = (part.transpose(1, 2) for part in (q, k, v))
        return self.host.attention(q, k, v, context.mask, context.options)


class Block(nn.Module):
    """Text [B, L, D] and image [B, N, D] -> the first half of the text [B, L, D/2], and the image."""

    recompute = False  # gradient checkpointing
    keeps_products = False  # under it, which takes more memory and less work
    last = False
    compute: Callable[..., tuple[Tensor, Tensor]]

    def forward(self, text: Tensor, image: Tensor, modulation: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        if self.recompute and torch.is_grad_enabled():
            return recomputed(self.compute, text, image, modulation, context, all_products=self.keeps_products)
        return self.compute(text, image, modulation, context)


class DualBlock(Block):
    """Text and image each have their own weights."""

    def __init__(self, host: Host, config: TransformerConfig) -> None:
        super().__init__()
        self.host, dim = host, config.dim
        self.norm1, self.norm1_context = Projection(host, dim, 6 * dim), Projection(host, dim, 6 * dim)
        self.attn = Attention(host, config, dual=True)
        self.ff, self.ff_context = FeedForward(host, dim), FeedForward(host, dim)

    def modulate(self, time: Tensor) -> Tensor:
        return torch.cat([self.norm1(time), self.norm1_context(time)], -1)

    def compute(self, text: Tensor, image: Tensor, modulation: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        length, parts = text.shape[1], modulation.chunk(12, -1)
        shift, scale, gate, ff_shift, ff_scale, ff_gate = parts[:6]
        t_shift, t_scale, t_gate, t_ff_shift, t_ff_scale, t_ff_gate = parts[6:]

        x = adaptive_norm(image, shift, scale)
        attended = self.attn(x, x, context, adaptive_norm(text, t_shift, t_scale) if length else None)
        image = add_gated(image, gate, self.attn.to_out[0](attended[:, length:]))
        image = add_gated(image, ff_gate, self.ff.out(self.ff.hidden(adaptive_norm(image, ff_shift, ff_scale))))
        if not length:  # a sparse pass has no text, and doesn't touch the text's weights
            return text[..., : text.shape[-1] // 2], image

        text = add_gated(text, t_gate, self.attn.to_add_out(attended[:, :length]))
        hidden = self.ff_context.hidden(adaptive_norm(text, t_ff_shift, t_ff_scale))
        update, _ = linear_half_text(self.host, self.ff_context.out, hidden, length)
        return add_gated(text, t_ff_gate, update), image


class SingleBlock(Block):
    """Text and image share their weights. In the last block, text and references only give keys and values."""

    def __init__(self, host: Host, config: TransformerConfig, last: bool) -> None:
        super().__init__()
        self.host, self.last, dim = host, last, config.dim
        self.norm = Projection(host, dim, 3 * dim)
        self.attn = Attention(host, config, dual=False)
        self.proj_mlp = host.Linear(dim, MLP_RATIO * dim)
        self.proj_out = host.Linear((1 + MLP_RATIO) * dim, dim)

    def modulate(self, time: Tensor) -> Tensor:
        return self.norm(time)

    def compute(self, text: Tensor, image: Tensor, modulation: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        length = text.shape[1]
        shift, scale, gate = modulation.chunk(3, -1)
        x = adaptive_norm(torch.cat([text, image], 1), shift, scale)
        wanted = x[:, -context.targets :] if self.last else x
        hidden = torch.cat([self.attn(wanted, x, context), gelu(self.proj_mlp(wanted))], -1)
        if self.last:
            return text[..., : text.shape[-1] // 2], add_gated(
                image[:, -context.targets :], gate, self.proj_out(hidden)
            )
        text_update, image_update = linear_half_text(self.host, self.proj_out, hidden, length)
        return add_gated(text, gate, text_update), add_gated(image, gate, image_update)


class Transformer(nn.Module):
    """Predicts the velocity ε − x₀ of a noisy, normalised latent."""

    def __init__(self, config: TransformerConfig, host: Host = TORCH) -> None:
        super().__init__()
        self.config, self.host, dim = config, host, config.dim
        embedder = nn.ModuleDict({"linear_1": host.Linear(TIME_FEATURES, dim), "linear_2": host.Linear(dim, dim)})
        self.time_embed: Any = nn.ModuleDict({"timestep_embedder": embedder})
        self.x_embedder = host.Linear(config.channels, dim)
        self.context_embedder = host.Linear(2 * config.text_dim, dim)
        self.caption_projection = nn.ModuleList(
            Projection(host, config.text_dim, dim // 2, bias=False) for _ in range(config.blocks)
        )
        self.transformer_blocks = nn.ModuleList(DualBlock(host, config) for _ in range(config.dual_blocks))
        self.single_transformer_blocks = nn.ModuleList(
            SingleBlock(host, config, last=i == config.single_blocks - 1) for i in range(config.single_blocks)
        )
        self.norm_out = Projection(host, dim, 2 * dim)
        self.proj_out = host.Linear(dim, config.channels)

    @property
    def blocks(self) -> list[Any]:
        return [*self.transformer_blocks, *self.single_transformer_blocks]

    def per_run_layers(self) -> dict[str, Any]:
        """Modulation and the text projections, which run once for a whole image and need not stay on the GPU."""
        return {f"{name}.linear": m.linear for name, m in self.named_modules() if isinstance(m, Projection)}

    def step_parameters(self) -> list[nn.Parameter]:
        """The weights of the other layers."""
        once = {p for layer in self.per_run_layers().values() for p in layer.parameters()}
        return [p for p in self.parameters() if p not in once]

    def project_text(self, states: Tensor) -> list[Tensor]:
        """States [B, L, S, E] -> [B, L, D/2] each: the text stream's first half, then each block's second half."""
        count = states.shape[2]
        first = max(count - self.config.blocks, 0)  # spare states are dropped; if there are too few, the last repeats
        last_two = torch.cat([states[:, :, -1], states[:, :, -2]], -1)
        start, _ = linear_half_text(self.host, self.context_embedder, last_two, states.shape[1])
        return [start, *(p(states[:, :, min(first + i, count - 1)]) for i, p in enumerate(self.caption_projection))]

    def embed_time(self, sigmas: Tensor, dtype: torch.dtype) -> Tensor:
        half = TIME_FEATURES // 2
        frequencies = torch.exp(-math.log(self.config.time_theta) * torch.arange(half, device=sigmas.device) / half)
        angles = (sigmas.float() * TIMESTEPS).to(dtype).float()[:, None, None] * frequencies
        embedder = self.time_embed.timestep_embedder
        time = F.silu(embedder.linear_1(torch.cat([angles.cos(), angles.sin()], -1).to(dtype)))
        return F.silu(embedder.linear_2(time))

    def modulate(self, sigmas: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Sigmas [T] -> [T, 1, k·D] for each block, then for the output norm."""
        time = self.embed_time(sigmas, dtype)
        return [*(block.modulate(time) for block in self.blocks), self.norm_out(time)]

    def run_block(
        self, index: int, text: Tensor, image: Tensor, modulation: Tensor, context: Context
    ) -> tuple[Tensor, Tensor]:
        block = self.blocks[index]
        return (partial(context.compiled, block) if context.compiled else block)(text, image, modulation, context)

    def denoise(
        self,
        latent: Tensor,
        texts: list[Tensor],
        modulations: list[Tensor],
        context: Context,
        references: Sequence[Tensor] = (),
    ) -> Tensor:
        """Latent [B, C, h, w] -> its velocity. Texts, modulations and the clean references have batch B or 1."""
        tokens = [x.flatten(2).transpose(1, 2).expand(len(latent), -1, -1) for x in (*references, latent)]
        image = self.x_embedder(torch.cat(tokens, 1))
        text, *fused = (part.expand(len(latent), -1, -1) for part in texts)
        for index in range(self.config.blocks):
            text, image = self.run_block(index, torch.cat([text, fused[index]], -1), image, modulations[index], context)
        scale, shift = modulations[-1].chunk(2, -1)
        image = image[:, -context.targets :]  # a host may have skipped the last block
        return self.proj_out(adaptive_norm(image, shift, scale)).transpose(1, 2).reshape(latent.shape)

    def forward(
        self,
        latent: Tensor,
        states: Tensor,
        sigmas: Tensor,
        lengths: list[int] | None = None,
        references: Sequence[Tensor] = (),
        modulations: list[Tensor] | None = None,
    ) -> Tensor:
        """A whole pass. `lengths` gives each caption's tokens where `states` is padded on the right."""
        length = states.shape[1]
        context = context_for(self.config, length, latent, references)
        if lengths and min(lengths) < length:
            real = torch.arange(length) < torch.tensor(lengths)[:, None]
            mask = F.pad(real, (0, len(context.rope) - length), value=True)[:, None, None].to(latent.device)
            context = context._replace(mask=mask)
        modulations = modulations or self.modulate(sigmas, latent.dtype)
        return self.denoise(latent, self.project_text(states), modulations, context, references)
