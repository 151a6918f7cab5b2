"""Win and draw rates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

Verdict = Literal["a", "b", "draw"]
Z = NormalDist().inv_cdf(0.975)


class Rate(NamedTuple):
    label: str
    number: int
    total: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        middle, scale = self.number + Z * Z / 2, self.total + Z * Z
        half = Z * (self.number * (self.total - self.number) / self.total + Z * Z / 4) ** 0.5
        return max((middle - half) / scale, 0), min((middle + half) / scale, 1)

    def __str__(self) -> str:
        low, high = self.interval
        share = self.number / self.total
        return f"{self.label}: {self.number} of {self.total}, {share:.0%} (95% interval {low:.0%} to {high:.0%})"


def rates(verdicts: Iterable[Verdict], names: Sequence[str]) -> list[Rate]:
    counts = Counter[str](verdicts)
    labels = {"a": f"{names[0]} wins", "b": f"{names[1]} wins", "draw": "Draws"}
    return [Rate(label, counts[key], counts.total()) for key, label in labels.items() if counts]
