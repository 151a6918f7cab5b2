"""Between images and tensors."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def to_tensor(image: Image.Image) -> Tensor:
    """An RGB image -> [3, H, W] in 0..1."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def to_image(pixels: Tensor) -> Image.Image:
    return Image.fromarray(pixels.float().clamp(0, 1).mul(255).round().byte().permute(1, 2, 0).cpu().numpy())
