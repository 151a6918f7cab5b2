"""diffusers' transformer behind our signature."""

import copy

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


def guide_attention(pipeline, negative, nag_scale, nag_alpha, nag_tau):
    """Makes diffusers' pipeline apply NAG (arXiv 2505.21179, equations 7 to 10) to each caption but `negative`.

    The negative's own pass goes beside it in a batch of two, and both go on with the guided image tokens.
    """
    transformer, plain = pipeline.transformer, pipeline.transformer.forward
    last_two, layers, _ = pipeline.get_prompt_embeds(negative)
    against, running = {"encoder_hidden_states": last_two, "layers": layers}, {}

    def guided(attended, image_tokens):
        away, towards = attended[:, -image_tokens:]
        extrapolated = towards + (nag_scale - 1) * (towards - away)
        ratio = extrapolated.abs().sum(-1, keepdim=True) / towards.abs().sum(-1, keepdim=True)
        attended[:, -image_tokens:] = towards.lerp(extrapolated * ratio.clamp(max=nag_tau) / ratio, nag_alpha)
        return attended

    def on_attention(module, args, output=None):
        if running:
            return guided(args[0], running["tokens"]) if output is None else guided(output, running["tokens"])

    for block in transformer.transformer_blocks:
        block.attn.to_out[0].register_forward_pre_hook(on_attention)
    for block in transformer.single_transformer_blocks:
        block.attn.register_forward_hook(on_attention)

    def forward(hidden_states, timestep, encoder_hidden_states, text_encoder_layers, **inputs):
        """The pipeline's last row is the caption's."""
        (usual,) = plain(hidden_states, encoder_hidden_states, text_encoder_layers, timestep=timestep, **inputs)
        length, short = encoder_hidden_states.shape[1], against["encoder_hidden_states"].shape[1]

        def pair(theirs, ours):
            return torch.cat([F.pad(theirs, (0, 0, 0, length - short)), ours[-1:]])

        theirs = [*against["layers"], *against["layers"][-1:] * len(text_encoder_layers)]
        mask = torch.ones(2, 1, 1, length + hidden_states.shape[1], dtype=torch.bool)
        mask[0, ..., short:length] = False
        running["tokens"] = hidden_states.shape[1]
        (both,) = plain(
            hidden_states[-1:].expand(2, -1, -1),
            pair(against["encoder_hidden_states"], encoder_hidden_states),
            [*map(pair, theirs, text_encoder_layers)],
            timestep=timestep[-1:].expand(2),
            **inputs | {"joint_attention_kwargs": {"attention_mask": mask}},
        )
        running.clear()
        return (torch.cat([usual[:-1], both[1:]]),)

    transformer.forward = forward


def with_zeroed_negative(pipeline):
    """A copy of diffusers' pipeline in which the negative, which is the first row of its batch, has zeros as states."""
    pipeline = copy.deepcopy(pipeline)

    def zero(_module, _args, inputs):
        for states in (inputs["encoder_hidden_states"], *inputs["text_encoder_layers"]):
            states[0] = 0

    pipeline.transformer.register_forward_pre_hook(zero, with_kwargs=True)
    return pipeline


def with_skip_layer_guidance(pipeline, dual, single, scale):
    """A copy that also steers away from a pass without these two blocks. Adding to both rows adds to their CFG mix."""
    pipeline = copy.deepcopy(pipeline)
    skipping, plain = copy.deepcopy(pipeline.transformer), pipeline.transformer.forward
    skipping.transformer_blocks[dual].forward = lambda **x: (x["encoder_hidden_states"], x["hidden_states"])
    skipping.single_transformer_blocks[single].forward = lambda **x: x["hidden_states"]

    def forward(**inputs):
        (usual,), (skipped,) = plain(**inputs), skipping(**inputs)
        return (usual + scale * (usual - skipped)[-1:],)

    pipeline.transformer.forward = forward
    return pipeline
