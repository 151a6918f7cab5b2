"""The loss curve as a picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

WIDTH, HEIGHT, LEFT, MARGIN = 480, 256, 58, 22
MAX_POINTS = 400


def progress_picture(losses: list[float], steps: int, sample: Image.Image | None = None) -> Image.Image:
    """Each step's loss, faint, under its running mean; beside it the latest sample."""
    thumbnail = sample and ImageOps.contain(sample, (2 * HEIGHT, HEIGHT))
    picture = Image.new("RGB", (WIDTH + (thumbnail.width if thumbnail else 0), HEIGHT), "#202226")
    if thumbnail:
        picture.paste(thumbnail, (WIDTH, 0))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    values = np.array(losses)
    ends = np.unique(np.linspace(1, len(values), MAX_POINTS).round().astype(int))
    starts, sums = np.maximum(ends - max(len(values) // 15, 1), 0), np.concatenate([[0], values.cumsum()])
    raw, mean = values[ends - 1], (sums[ends] - sums[starts]) / (ends - starts)
    low, high = raw.min(), max(np.percentile(raw, 98), mean.max()) + 1e-9
    right, bottom = WIDTH - MARGIN, HEIGHT - MARGIN
    for share in (0, 0.5, 1):
        y = bottom - share * (bottom - MARGIN)
        draw.line([(LEFT, y), (right, y)], "#3a3d44")
        draw.text((LEFT - 6, y), f"{low + share * (high - low):.3g}", "#a8acb6", font, "rm")
    draw.text((LEFT, bottom + 4), "loss", "#a8acb6", font)
    draw.text((right, bottom + 4), f"step {len(values):,} of {steps:,}", "#a8acb6", font, "ra")
    for series, color, width in ((raw, "#3f5a80", 1), (mean, "#7db4ff", 2)):
        ys = bottom - ((series - low) / (high - low)).clip(0, 1) * (bottom - MARGIN)
        draw.line(list(zip(LEFT + ends / steps * (right - LEFT), ys)), color, width)
    return picture
