"""DINOv2's view of an image."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from ..checkpoint.pretrained import load_pretrained
from ..files.pixels import to_tensor

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dino:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import Dinov2Model

        self.model, self.device = load_pretrained(Dinov2Model, folder).to(device), device
        self.width, self.patch = self.model.config.hidden_size, self.model.config.patch_size

    @torch.no_grad()
    def __call__(self, images: Sequence[Image]) -> Tensor:
        """Images of one size -> [B, 1 + patches, width], with the class token first."""
        mean, std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        pixels = (torch.stack([*map(to_tensor, images)]) - mean) / std
        return self.model(pixels.to(self.device)).last_hidden_state
