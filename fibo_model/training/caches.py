"""What the frozen networks compute for training, kept so that they need not compute it again."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import load
from torch import Tensor, nn

from ..checkpoint.files import write_tensors
from ..data.pictures import Picture
from ..files.pixels import to_tensor
from ..sampling.pipeline import Pipeline
from ..sampling.sizes import Size

LATENT_VERSION = 2  # raise it when a file's pixels come to be read differently


def fingerprint(*networks: nn.Module, rows: int | None = None) -> str:
    """A hash of the weights; with `rows`, of only that many leading rows of each."""
    digest = hashlib.sha256()
    for network in networks:
        for name, tensor in sorted(network.state_dict().items()):
            digest.update(name.encode() + tensor[:rows].float().cpu().numpy().tobytes())
    return digest.hexdigest()


class LatentCache:
    """On disk, by the image's content, its size and the VAE's weights, so a change to any of them encodes it again."""

    def __init__(self, pipeline: Pipeline, folder: Path) -> None:
        self.pipeline = pipeline
        self.vae = fingerprint(pipeline.vae.encoder, pipeline.vae.quant_conv)[:16]
        self.folder = folder / f"{self.vae}-{str(pipeline.dtype).removeprefix('torch.')}-{LATENT_VERSION}"

    def path(self, picture: Picture, size: Size) -> Path:
        return self.folder / f"{picture.digest[:32]}-{size[0]}x{size[1]}.latent"

    def fill(self, picture: Picture, size: Size) -> None:
        if not (path := self.path(picture, size)).exists():
            write_tensors(path, {"latent": self.pipeline.encode_images(to_tensor(picture.fitted(size))[None])[0]})

    def __call__(self, picture: Picture, size: Size) -> Tensor:
        return load(self.path(picture, size).read_bytes())["latent"]


class TextCache:
    """In RAM, for as many captions as fit the budget: one of FIBO's takes about 176 MB."""

    def __init__(self, pipeline: Pipeline, budget: int) -> None:
        self.pipeline, self.bytes_left = pipeline, budget
        self.states: dict[str, Tensor] = {}

    def _one(self, text: str) -> Tensor:
        if text in self.states:
            return self.states[text].to(self.pipeline.device)
        states = self.pipeline.encode_text(text)
        if states.nbytes <= self.bytes_left:
            self.bytes_left -= states.nbytes
            self.states[text] = states.cpu()
        return states

    def __call__(self, texts: list[str]) -> tuple[Tensor, list[int]]:
        """States [B, L, S, E] padded on the right, and each caption's length."""
        states = [self._one(text) for text in texts]
        return torch.nn.utils.rnn.pad_sequence(states, batch_first=True), [len(row) for row in states]
