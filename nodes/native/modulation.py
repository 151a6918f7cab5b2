"""Modulation for all steps of a run, computed at once so that its weights are uploaded only once."""

import torch
from torch import Tensor

from ...fibo_model.networks.transformer import Transformer

TABLE = "fibo_modulation"  # in transformer_options
MAX_STEPS = 100  # in one pass: each is 1.3 MB


class ModulationTable:
    """Kept in RAM, and used again by the model's next run."""

    def __init__(self) -> None:
        self.schedule: list[float] = []
        self.rows: dict[float, Tensor] = {}
        self.widths: list[int] = []

    def at(self, network: Transformer, sigma: Tensor, schedule: Tensor, dtype: torch.dtype) -> list[Tensor]:
        now, planned = float(sigma), schedule.tolist()
        rows = self.rows if planned == self.schedule else {}
        if now not in rows:
            # Always in the same groups, so that rounding doesn't depend on earlier runs.
            group = [now]  # a sampler's intermediate point
            if now in planned:
                first = planned.index(now) // MAX_STEPS * MAX_STEPS
                group = planned[first : first + MAX_STEPS]
            parts = network.modulate(sigma.new_tensor(group), dtype)
            rows = (rows if len(rows) < 2 * MAX_STEPS else {}) | dict(zip(group, torch.cat(parts, -1).cpu()))
            self.schedule, self.rows, self.widths = planned, rows, [part.shape[-1] for part in parts]
        return [*rows[now][None].to(sigma.device).split(self.widths, -1)]
