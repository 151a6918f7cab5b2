"""Pictures that are nearly the same: resized, saved again, a little brighter, or the next frame of a burst."""

from collections.abc import Sequence

import numpy as np

from .pictures import THUMBNAIL, Picture

MIN_LIKENESS = 0.98  # the correlation of their thumbnails
MAX_PICTURES = 20_000  # past this, comparing each with each takes too long
ROWS = 1000


def near_duplicates(pictures: Sequence[Picture]) -> dict[int, int]:
    """From the index of each that has one, to that of the first other picture like it."""
    if not 1 < len(pictures) <= MAX_PICTURES:
        return {}
    pixels = np.frombuffer(b"".join(each.thumbnail for each in pictures), np.uint8).reshape(-1, THUMBNAIL**2, 3)
    vectors = (pixels - pixels.mean(1, np.float32, keepdims=True)).reshape(len(pictures), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    found = dict[int, int]()
    for first in range(0, len(vectors), ROWS):
        alike = vectors[first : first + ROWS] @ vectors.T > MIN_LIKENESS
        np.fill_diagonal(alike[:, first:], False)
        found |= {first + int(row): int(alike[row].argmax()) for row in np.flatnonzero(alike.any(1))}
    return found
