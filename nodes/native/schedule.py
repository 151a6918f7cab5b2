"""The noise schedule in ComfyUI, which must follow the size of each run's latent.

Schedulers and patch nodes run before that size is known, so they get the sigmas of 1024². A run shifts them to its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import comfy.model_sampling
import torch
from torch import Tensor

from ...fibo_model.checkpoint.scheduler import SchedulerConfig
from ...fibo_model.sampling.schedule import shift_for, shifted

BASE_TOKENS = 64 * 64
ENTRIES = 1_008_000  # the simple scheduler picks from a table, and this many hold k/N exactly for the usual step counts
# A step that lies exactly on a range's border belongs to the range that starts there, however its sigma was rounded.
BORDER = 1 - 2e-5

_run_tokens = ContextVar("fibo_run_tokens", default=BASE_TOKENS)


@lru_cache(maxsize=2)
def _table(shift: float) -> Tensor:
    return shifted(torch.arange(1, ENTRIES + 1).double() / ENTRIES, shift).float()


class PercentSigma(float):
    """The sigma at a share of the run. A node such as CFGOverride keeps it, and compares each step's sigma with it.

    In that comparison it has the value for the size that is then being sampled.
    """

    unshifted: float
    scheduler: SchedulerConfig

    @classmethod
    def at(cls, unshifted: float, scheduler: SchedulerConfig) -> "PercentSigma":
        sigma = cls(shifted(unshifted, shift_for(_run_tokens.get(), scheduler)))
        sigma.unshifted, sigma.scheduler = unshifted, scheduler
        return sigma

    def now(self) -> float:
        return float(self.at(self.unshifted, self.scheduler))

    def __lt__(self, other: Any) -> bool:
        return self.now() < other

    def __le__(self, other: Any) -> bool:
        return self.now() <= other

    def __gt__(self, other: Any) -> bool:
        return self.now() > other

    def __ge__(self, other: Any) -> bool:
        return self.now() >= other


class FiboSampling(comfy.model_sampling.ModelSamplingFlux, comfy.model_sampling.CONST):
    def __init__(self, scheduler: SchedulerConfig) -> None:
        torch.nn.Module.__init__(self)
        self.scheduler = scheduler

    @property
    def shift(self) -> float:
        return shift_for(_run_tokens.get(), self.scheduler)

    @property
    def sigmas(self) -> Tensor:
        return _table(shift_for(BASE_TOKENS, self.scheduler))

    @property
    def sigma_min(self) -> Tensor:
        return self.sigmas[ENTRIES // 1000 - 1]

    def percent_to_sigma(self, percent: float) -> float:
        unshifted = 0.0 if percent >= 1 else 1 - max(percent, 0) * BORDER
        return PercentSigma.at(unshifted, self.scheduler)


@contextmanager
def sized_run(sampling: Any, sigmas: Tensor, tokens: int) -> Iterator[Tensor]:
    """Yields the run's own sigmas. A ModelSampling node sets a shift, which then holds at any size."""
    if not isinstance(sampling, FiboSampling):
        yield sigmas
        return
    change = shift_for(tokens, sampling.scheduler) - shift_for(BASE_TOKENS, sampling.scheduler)
    before = _run_tokens.set(tokens)
    try:
        yield shifted(sigmas.cpu().double(), change).float()
    finally:
        _run_tokens.reset(before)
