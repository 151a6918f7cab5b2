"""diffusers' transformer behind our signature."""

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


def text_arguments(transformer, states):
    """From states [B, L, S, E], as BriaFiboPipeline arranges them."""
    layers, blocks = [state.contiguous() for state in states.unbind(2)], len(transformer.caption_projection)
    return {
        "encoder_hidden_states": torch.cat([layers[-1], layers[-2]], -1),
        "text_encoder_layers": (layers + layers[-1:] * (blocks - len(layers)))[-blocks:],
        "txt_ids": states.new_zeros(states.shape[1], 3),
    }


def velocity(transformer, latent, states, sigmas, mask=None, references=()):
    """Latent [B, C, h, w]. `states` may be given as its `text_arguments`."""
    images = [latent, *(reference.expand(len(latent), -1, -1, -1) for reference in references)]
    grids = [torch.cartesian_prod(torch.tensor([i]), *map(torch.arange, x.shape[2:])) for i, x in enumerate(images)]
    tokens = transformer(
        torch.cat([x.flatten(2).transpose(1, 2) for x in images], 1),
        timestep=(sigmas * 1000).to(latent.dtype),
        img_ids=torch.cat(grids).to(latent),
        joint_attention_kwargs=None if mask is None else {"attention_mask": mask},
        **states if isinstance(states, dict) else text_arguments(transformer, states),
    ).sample
    return tokens[:, : len(grids[0])].transpose(1, 2).reshape(latent.shape)


class SameKernels(TorchFunctionMode):
    """Widens 16-bit products, as `fibo_model.networks.host.product` does on a CPU that would emulate them."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (F.linear, F.conv2d, F.conv3d):
            return func(*(a.float() if torch.is_tensor(a) else a for a in args), **kwargs or {}).to(args[0].dtype)
        return func(*args, **kwargs or {})
