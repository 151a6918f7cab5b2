"""Fibo-Edit's inputs: reference images and a mask."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from ..errors import FiboError
from ..files.images import open_image, upright_rgb
from ..files.pixels import to_tensor
from ..networks.vae import SCALE
from .sizes import Size, on_grid

MAX_REFERENCES = 4
MEGAPIXEL = 1024 * 1024
GREY = (128, 128, 128)


def read_mask(path: Path) -> Image.Image:
    """White on black; white on a clear layer; or the picture itself with the area erased, as ComfyUI saves it."""
    with open_image(path) as image:
        layer = (ImageOps.exif_transpose(image) or image).convert("RGBA")
        alpha = layer.getchannel("A")
        if alpha.getextrema()[0] == 255:
            return upright_rgb(image).convert("L")
    shades = [shade for shade, count in enumerate(layer.convert("L").histogram(alpha)) if count]
    if not shades or shades[0] >= 250:
        return alpha
    if shades[-1] - shades[0] < 8:
        raise FiboError(
            f"{path.name} is one colour and clear, and either could be the mask. Save it as white on black."
        )
    return ImageOps.invert(alpha)


def _fitted(mask: Image.Image, image: Image.Image) -> Image.Image:
    if not mask.getbbox():
        raise FiboError("The mask is empty. Paint the area to change, or leave the mask out.")
    if abs(math.log(mask.width / mask.height * image.height / image.width)) > 0.02:
        raise FiboError(f"The mask is {mask.width}x{mask.height}, and its image {image.width}x{image.height}.")
    return mask.resize(image.size, Image.Resampling.BILINEAR)


def masked_references(images: Sequence[Image.Image], mask: Image.Image | None = None) -> list[Image.Image]:
    """Checked, and grey under the mask."""
    if len(images) > MAX_REFERENCES:
        raise FiboError(f"There are {len(images)} reference images; the limit is {MAX_REFERENCES}.")
    if not mask:
        return [*images]
    if len(images) != 1:
        raise FiboError(f"A mask goes with one reference image, and there are {len(images)}.")
    return [Image.composite(Image.new("RGB", images[0].size, GREY), images[0], _fitted(mask, images[0]))]


def sized_references(images: Sequence[Image.Image], output: Size | None = None) -> list[Image.Image]:
    """As the VAE is to encode them: each in its own shape, and at most a megapixel.

    The first Fibo-Edit was trained on one reference of the output's size. Give `output` for that model.
    """
    if output and len(images) == 1:
        return [images[0].resize(output, Image.Resampling.LANCZOS)]
    scales = (min(1, (MEGAPIXEL / (image.width * image.height)) ** 0.5) for image in images)
    return [i.resize(on_grid(i.width * s, i.height * s), Image.Resampling.LANCZOS) for i, s in zip(images, scales)]


def edit_area(image: Image.Image, mask: Image.Image, size: Size) -> tuple[Image.Image, Tensor]:
    """The image at the output's size, and the latent cells there that the mask touches."""
    area = to_tensor(_fitted(mask, image).resize(size, Image.Resampling.BILINEAR).convert("RGB"))
    return image.resize(size, Image.Resampling.LANCZOS), F.max_pool2d(area, SCALE)[0] > 0


def into_original(result: Image.Image, original: Image.Image, mask: Image.Image) -> Image.Image:
    return Image.composite(result.resize(original.size, Image.Resampling.LANCZOS), original, _fitted(mask, original))
