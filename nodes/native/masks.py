"""Areas and masks. Core measures areas in cells of 8 pixels, and takes a batch of masks for the frames of a video."""

import math
from collections.abc import Iterator
from typing import Any

import comfy.utils
import torch
import torch.nn.functional as F
from torch import Tensor

from ...fibo_model.errors import FiboError
from ...fibo_model.networks.vae import SCALE
from .internals import calling_frames

CORE_CELL = 8
MIN_BOUNDS = 4  # cells: core's 64 pixels
Span = tuple[int, int]  # the first cell, and the one after the last


def _area_spans(area: tuple[Any, ...], sides: tuple[int, int]) -> list[Span]:
    """Rows and columns, from core's (height, width, y, x). A cell that is partly inside counts."""
    if area[0] == "percentage":
        values = area[1:]
        lengths, starts = values[: len(values) // 2][-2:], values[-2:]  # the node for videos has a time axis too
        firsts = [round(start * side) for start, side in zip(starts, sides)]
        return [(first, first + max(round(length * side), 1)) for first, length, side in zip(firsts, lengths, sides)]
    cells = SCALE // CORE_CELL
    return [(start // cells, math.ceil((start + length) / cells)) for length, start in zip(area[:2], area[2:])]


def _mask_spans(mask: Tensor) -> list[Span]:
    painted = mask.abs().amax((0, 1)) > 0
    spans = []
    for line in (painted.any(1), painted.any(0)):
        cells = line.nonzero().flatten().tolist() or [0]
        spans.append((cells[0], max(cells[-1] + 1, cells[0] + MIN_BOUNDS)))
    return spans


def fit_areas(conditioning: dict[str, Any], sides: tuple[int, int]) -> None:
    """Restates one conditioning's area and mask for a latent of `sides` rows and columns."""
    spans = None
    if "area" in conditioning:
        spans = _area_spans(conditioning["area"], sides)
    if "mask" in conditioning:
        frames = conditioning["mask"].reshape(-1, 1, *conditioning["mask"].shape[-2:]).float()
        conditioning["mask"] = F.interpolate(frames, sides, mode="bilinear")
        if conditioning.pop("set_area_to_bounds", False):
            spans = _mask_spans(conditioning["mask"])
    if spans:
        (top, bottom), (left, right) = spans
        if top >= sides[0] or left >= sides[1]:
            raise FiboError(f"A conditioning's area lies outside the {sides[1] * SCALE}x{sides[0] * SCALE} image.")
        conditioning["area"] = (min(bottom, sides[0]) - top, min(right, sides[1]) - left, top, left)


def _tensors_among(variables: dict[str, Any]) -> Iterator[Tensor]:
    """A sampler node may also leave the mask in its LATENT."""
    for value in list(variables.values()):
        for candidate in value.values() if type(value) is dict else [value]:
            if isinstance(candidate, Tensor) and 2 <= candidate.ndim <= 5 and candidate.is_floating_point():
                yield candidate


def _becomes(candidate: Tensor, received: Tensor) -> bool:
    """Whether core, given `candidate`, would have passed on exactly `received`."""
    if candidate is received or not candidate.numel() or candidate.is_meta:
        return False
    return torch.equal(comfy.utils.reshape_mask(candidate, received.shape).to(received), received)


def _per_image(mask: Tensor, received: Tensor) -> Tensor:
    if mask.ndim == 5:  # it has its time axis, so core read it rightly
        return received
    batch, channels, _, rows, columns = received.shape
    return comfy.utils.reshape_mask(mask, (batch, channels, rows, columns)).unsqueeze(2).to(received)


def noise_mask_per_image(received: Tensor) -> Tensor:
    """Undoes core's blending of a batch's noise masks into one, which happens before any hook runs.

    The masks as given survive only in the callers' variables. Whatever a variable is called, it counts only if core's
    own steps turn it into the mask that we received, and the nearest caller that has one decides.
    """
    for frame in calling_frames():
        found = [_per_image(each, received) for each in _tensors_among(frame.f_locals) if _becomes(each, received)]
        if found and all(torch.equal(each, found[0]) for each in found):
            return found[0]
        if found:
            break
    raise FiboError(
        "ComfyUI has blended this batch's noise masks into one, and FIBO can't tell what this sampler node was given. "
        "Use KSampler or SamplerCustomAdvanced, or sample one image at a time."
    )
