"""The losses. Each gives one value for each example of a batch."""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.dino import Dino
from ..networks.transformer import Transformer
from ..networks.vae import SCALE
from .batches import Batch

Predictor = Callable[[Tensor, Tensor, Tensor, list[int], list[Tensor]], Tensor]


def _velocity(predict: Predictor, batch: Batch, clean: Tensor) -> Tensor:
    """At xₜ = (1 − t)x₀ + tε."""
    noisy = torch.lerp(clean, batch.noise, batch.sigmas[:, None, None, None])
    references = [reference.to(batch.states.dtype) for reference in batch.references]
    return predict(noisy.to(batch.states.dtype), batch.states, batch.sigmas, batch.lengths, references).float()


def flow_error(predict: Predictor, batch: Batch, clean: Tensor) -> Tensor:
    """Flow matching: ‖v(xₜ) − (ε − x₀)‖², as a mean over the elements that the loss mask lets through."""
    errors = (_velocity(predict, batch, clean) - (batch.noise - clean)).square()
    return (errors if batch.weights is None else errors * batch.weights).mean((1, 2, 3))


def prior_error(policy: Predictor, reference: Predictor, batch: Batch) -> Tensor:
    """Prior preservation: ‖v(xₜ) − v_ref(xₜ)‖², for a batch whose captions have no trigger."""
    with torch.no_grad():
        expected = _velocity(reference, batch, batch.clean)
    return (_velocity(policy, batch, batch.clean) - expected).square().mean((1, 2, 3))


def pair_gap(predict: Predictor, batch: Batch) -> Tensor:
    """How much worse the chosen image is predicted than the rejected one, at the same t and ε."""
    assert batch.rejected is not None
    return flow_error(predict, batch, batch.clean) - flow_error(predict, batch, batch.rejected)


def dpo_loss(policy: Predictor, reference: Predictor, batch: Batch, beta: float, dynamic: bool) -> Tensor:
    """Flow-DPO (arXiv 2501.13918): −log σ(−(βₜ/2)(Δ(x_win) − Δ(x_lose)))."""
    with torch.no_grad():
        reference_gap = pair_gap(reference, batch)
    beta_t = beta * (1 - batch.sigmas) ** 2 if dynamic else beta
    return -F.logsigmoid(-beta_t / 2 * (pair_gap(policy, batch) - reference_gap))


class Alignment:
    """REPA (arXiv 2410.06940): an early block's image tokens should predict DINOv2's view of the clean image."""

    def __init__(self, network: Transformer, dino: Path, device: torch.device, generator: torch.Generator) -> None:
        self.dino = Dino(dino, device)
        dim, width = network.config.dim, self.dino.width
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(generator.initial_seed())
            layers = nn.Linear(dim, dim), nn.SiLU(), nn.Linear(dim, dim), nn.SiLU(), nn.Linear(dim, width)
        self.projector = nn.Sequential(*layers).to(device)
        self.tokens = torch.empty(0)
        network.blocks[network.config.blocks // 6].register_forward_hook(self._keep)

    def _keep(self, _block: nn.Module, _inputs: object, outputs: tuple[Tensor, Tensor]) -> None:
        self.tokens = outputs[1]

    def similarity(self, batch: Batch) -> Tensor:
        """The mean cosine, for the pass that has just run on this batch."""
        width, height = (side // SCALE * self.dino.patch for side in batch.samples[0].size)
        patches = self.dino([sample.example.picture.fitted((width, height)) for sample in batch.samples])[:, 1:]
        return F.cosine_similarity(self.projector(self.tokens[:, -patches.shape[1] :].float()), patches, dim=-1).mean(1)
