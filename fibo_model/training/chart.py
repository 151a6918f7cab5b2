"""The loss curve as a picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

WIDTH, HEIGHT, LEFT, RIGHT, MARGIN = 510, 256, 58, 56, 22
HELD_OUT = "#ffb454"
MAX_POINTS = 400


def _draw_validation(draw: ImageDraw.ImageDraw, validation: Sequence[tuple[int, float]], steps: int) -> None:
    """On a scale of its own, at the right, since it moves far less than single steps do. A ring marks the best."""
    font, right, bottom = ImageFont.load_default(13), WIDTH - RIGHT, HEIGHT - MARGIN
    low, high = min(loss for _, loss in validation), max(loss for _, loss in validation) + 1e-9
    points = {
        (loss, step): (LEFT + step / steps * (right - LEFT), bottom - (loss - low) / (high - low) * (bottom - MARGIN))
        for step, loss in validation
    }
    draw.line([*points.values()], HELD_OUT, 2)
    for value, level in ((low, bottom), (high, MARGIN)):
        draw.text((right + 6, level), f"{value:.4g}", HELD_OUT, font, "lm")
    if best := min((key for key in points if key[1]), default=None):
        x, y = points[best]
        draw.ellipse((x - 5, y - 5, x + 5, y + 5), outline=HELD_OUT, width=2)
    draw.text((right, 3), f"validation, best at step {best[1]:,}" if best else "validation", HELD_OUT, font, "ra")


def progress_picture(
    losses: list[float], steps: int, sample: Image.Image | None = None, validation: Sequence[tuple[int, float]] = ()
) -> Image.Image:
    """Each step's loss, faint, under its running mean and the validation loss; beside it the latest sample."""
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
    right, bottom = WIDTH - RIGHT, HEIGHT - MARGIN
    for share in (0, 0.5, 1):
        y = bottom - share * (bottom - MARGIN)
        draw.line([(LEFT, y), (right, y)], "#3a3d44")
        draw.text((LEFT - 6, y), f"{low + share * (high - low):.3g}", "#a8acb6", font, "rm")
    draw.text((LEFT, bottom + 4), "loss", "#a8acb6", font)
    draw.text((right, bottom + 4), f"step {len(values):,} of {steps:,}", "#a8acb6", font, "ra")
    for series, color, width in ((raw, "#3f5a80", 1), (mean, "#7db4ff", 2)):
        ys = bottom - ((series - low) / (high - low)).clip(0, 1) * (bottom - MARGIN)
        draw.line(list(zip(LEFT + ends / steps * (right - LEFT), ys)), color, width)
    if validation:
        _draw_validation(draw, validation, steps)
    return picture
