"""Stock nodes that patch attention. Normalized Attention Guidance works; the others are refused, not ignored.

For NAG (arXiv 2505.21179), the negative's tokens join the caption's in one pass. They share every layer but attention,
where the image attends to each text in turn and the node's own function mixes the two results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...fibo_model.errors import FiboError
from .internals import is_nag

NAG, NEGATIVE_TOKENS = "fibo_nag", "fibo_negative_tokens"  # in transformer_options
OUTPUT_PATCH = "attn1_output_patch"
# With one of these in the model's options, the negative's own prediction may be wanted even at CFG 1.
USE_NEGATIVE = (
    "sampler_cfg_function", "sampler_pre_cfg_function", "sampler_post_cfg_function", "sampler_calc_cond_batch_function",
)  # fmt: skip
USUAL_SOURCES = {
    "attn1": "Perturbed Attention Guidance or Self-Attention Guidance",
    "attn1_patch": "ToMe, HyperTile or a hypernetwork",
    "input_block_patch": "Kohya Deep Shrink",
    "input_block_patch_after_skip": "Kohya Deep Shrink",
    "output_block_patch": "Kohya Deep Shrink",
    "rope_options": "ScaleROPE",
    "control": "a ControlNet",
}


def refuse_unsupported(options: dict[str, Any], control: Any) -> None:
    patches = options.get("patches", {})
    names = [name for name, each in patches.items() if each and not (name == OUTPUT_PATCH and all(map(is_nag, each)))]
    names += [name for name, each in options.get("patches_replace", {}).items() if each and name != "dit"]
    names += [name for name, value in (("rope_options", options.get("rope_options")), ("control", control)) if value]
    if names:
        source = next((USUAL_SOURCES[name] for name in names if name in USUAL_SOURCES), "another node pack")
        raise FiboError(
            f"FIBO can't apply the patch {names[0]}, which usually comes from {source}. Remove or bypass that node. "
            "Skip Layer Guidance DiT and Normalized Attention Guidance do work."
        )


@dataclass(frozen=True)
class Nag:
    positives: set[Any]  # the ids of the conditionings to guide
    negative: dict[str, Any]  # the model's inputs from the negative conditioning


def around_prediction(executor: Any, x: Tensor, sigma: Tensor, model_options: dict[str, Any], *args: Any) -> Tensor:
    """A PREDICT_NOISE wrapper, which finds NAG's negative for this step."""
    options, conditionings = model_options["transformer_options"], executor.class_obj.conds
    if not options.get("patches", {}).get(OUTPUT_PATCH):
        return executor(x, sigma, model_options, *args)
    now, negatives = float(sigma[0]), conditionings.get("negative") or []
    whole = [each for each in negatives if "area" not in each and "mask" not in each]
    active = [each for each in whole if each.get("timestep_end", 0) <= now <= each.get("timestep_start", now)]
    if not whole or len(active) > 1:
        raise FiboError(
            "Normalized Attention Guidance needs one negative for the whole image. Use KSampler or CFGGuider, and "
            "don't combine negatives."
        )
    model_options = dict(model_options)
    if active:
        inputs = {name: value.process_cond(len(x)).cond for name, value in active[0]["model_conds"].items()}
        nag = Nag(positives={each["uuid"] for each in conditionings["positive"]}, negative=inputs)
        model_options["transformer_options"] = options | {NAG: nag}
    if not any(name in model_options for name in USE_NEGATIVE):
        model_options.pop("disable_cfg1_optimization", None)  # the node asks for a pass that we don't need
    return executor(x, sigma, model_options, *args)


def nag_attention(attend: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    """Keys and values [B, heads, N, d] are the negative's, the caption's, then the image's. Queries are a suffix."""
    negative, caption = options[NEGATIVE_TOKENS]
    text = negative + caption
    has_text = q.shape[2] == k.shape[2]  # in the last block, only the image asks

    def without_caption(x: Tensor) -> Tensor:
        return torch.cat([x[:, :, :negative], x[:, :, text:]], 2)

    against = attend(without_caption(q) if has_text else q, without_caption(k), without_caption(v))
    towards = attend(q[:, :, negative:] if has_text else q, k[:, :, negative:], v[:, :, negative:])
    negative, caption = (negative, caption) if has_text else (0, 0)
    images = torch.cat([against[:, negative:], towards[:, caption:]]).float()  # its norms would overflow float16
    for patch in options["patches"][OUTPUT_PATCH]:
        images = patch(images, options | {"cond_or_uncond": [1, 0], "img_slice": None})
    return torch.cat([against[:, :negative], towards[:, :caption], images[len(q) :].to(q.dtype)], 1)
