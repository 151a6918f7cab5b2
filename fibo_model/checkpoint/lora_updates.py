"""The change that a LoRA, or one of its relatives, makes to one weight."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


def _whole(first: Tensor, second: Tensor | None) -> Tensor:
    return first if second is None else first @ second


# From a kind's factors to the difference in the weight.
DELTAS: dict[str, Callable[..., Tensor]] = {
    "lora": lambda up, down: up @ down,
    "loha": lambda up1, down1, up2, down2: (up1 @ down1) * (up2 @ down2),
    "lokr": lambda a1, b1, a2, b2: torch.kron(_whole(a1, b1).contiguous(), _whole(a2, b2).contiguous()),
    "diff": lambda difference: difference,
    "set": lambda replacement: replacement,
}


class Update(NamedTuple):
    kind: str  # a key of DELTAS
    factors: tuple[Tensor | None, ...]
    scale: float = 1.0
    magnitude: Tensor | None = None  # DoRA's length of each row [out, 1] or each column [1, in]

    def _product(self, device: torch.device, dtype: torch.dtype) -> Tensor:
        return DELTAS[self.kind](*(None if factor is None else factor.to(device, dtype) for factor in self.factors))

    def fits(self, shape: tuple[int, ...]) -> bool:
        shapes = (None if factor is None else torch.empty(factor.shape, device="meta") for factor in self.factors)
        try:
            product = DELTAS[self.kind](*shapes)
        except RuntimeError:
            return False
        lengths = [(shape[0], 1), (1, shape[-1])]
        return product.shape == shape and (self.magnitude is None or self.magnitude.shape in lengths)

    def applied(self, weight: Tensor, strength: float) -> Tensor:
        """A new weight. Strength goes in a straight line from the old one, at 0, to the trained one, at 1."""
        if self.kind == "set":
            return weight.lerp(self._product(weight.device, weight.dtype), strength)
        if self.magnitude is None:
            return weight.add(self._product(weight.device, weight.dtype), alpha=strength * self.scale)
        # DoRA (arXiv 2402.09353), equation 5. Its norms need float32.
        old = weight.float()
        direction = old.add(self._product(weight.device, torch.float32), alpha=self.scale)
        norms = direction.norm(dim=1 if self.magnitude.shape[1] == 1 else 0, keepdim=True).clamp(min=1e-12)
        return old.lerp(direction.mul_(self.magnitude.to(old) / norms), strength).to(weight.dtype)
