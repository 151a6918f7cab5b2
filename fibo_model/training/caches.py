"""What the frozen networks compute for training, kept so that they need not compute it again."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load
from torch import Tensor, nn

from ..checkpoint.files import write_tensors
from ..data.pictures import Picture
from ..files.pixels import to_tensor
from ..networks.host import plain_weights
from ..sampling.pipeline import Pipeline
from ..sampling.sizes import Size

MODULATION_ROWS = 256  # computed in one product. Each takes 1.3 MB
LATENT_VERSION = 2  # raise it when a file's pixels come to be read differently


def fingerprint(*networks: nn.Module, rows: int | None = None) -> str:
    """A hash of the weights; with `rows`, of only that many leading rows of each."""
    digest = hashlib.sha256()
    for network in networks:
        for name, tensor in plain_weights(network):
            digest.update(name.encode() + torch.atleast_1d(tensor)[:rows].float().cpu().numpy().tobytes())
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
    """Encoded captions: one of FIBO's takes about 176 MB.

    What RAM can't hold is written to disk once. If that is not enough either, RAM holds those that are needed next.
    """

    def __init__(self, pipeline: Pipeline, folder: Path, ram_bytes: int, disk_bytes: int) -> None:
        self.pipeline, self.folder, self.ram_bytes, self.disk_bytes = pipeline, folder, ram_bytes, disk_bytes
        self.in_ram: dict[str, Tensor] = {}
        self.on_disk: set[str] = set()

    def _bytes(self, text: str) -> int:
        sizes, tokens = self.pipeline.encoder.model.config, max(self.pipeline.tokenizer.count(text), 1)
        return tokens * (sizes.num_hidden_layers + 1) * sizes.hidden_size * self.pipeline.dtype.itemsize

    def _path(self, text: str) -> Path:
        return self.folder / f"{hashlib.sha256(f'{self.pipeline.dtype} {text}'.encode()).hexdigest()[:32]}.states"

    def _encode(self, texts: list[str], progress: Callable[[int, int], object]) -> None:
        if not texts:
            return
        with self.pipeline.encoder_on_device(texts):
            for done, text in enumerate(texts, 1):
                states = self.pipeline.encode_text(text).cpu()
                if text in self.on_disk:
                    write_tensors(self._path(text), {"states": states})
                else:
                    self.in_ram[text] = states
                progress(done, len(texts))

    def _next_for_ram(self, upcoming: Iterable[str]) -> list[str]:
        """Makes room for them, and gives those that have yet to be encoded."""
        wanted, room = dict[str, None](), self.ram_bytes
        for text in upcoming:
            if text not in wanted and text not in self.on_disk:
                if (room := room - self._bytes(text)) < 0:
                    break
                wanted[text] = None
        self.in_ram = {text: states for text, states in self.in_ram.items() if text in wanted}
        return [text for text in wanted if text not in self.in_ram]

    def fill(self, texts: Sequence[str], progress: Callable[[int, int], object]) -> None:
        """With a run's captions, each once and in the order of their first use."""
        sizes, written = [*map(self._bytes, texts)], sum(file.stat().st_size for file in self.folder.glob("*.states"))
        free = shutil.disk_usage(next(filter(Path.exists, self.folder.absolute().parents))).free
        room, excess = min(self.disk_bytes, (free + written) // 2), sum(sizes) - self.ram_bytes
        for text, size in zip(texts, sizes):
            if excess > 0 and size <= room:
                room, excess = room - size, excess - size
                self.on_disk.add(text)
        for unwanted in {*self.folder.glob("*.states")} - {*map(self._path, self.on_disk)}:
            unwanted.unlink(missing_ok=True)
        unwritten = [text for text in texts if text in self.on_disk and not self._path(text).exists()]
        self._encode(unwritten + self._next_for_ram(texts), progress)

    def has(self, texts: Iterable[str]) -> bool:
        return all(text in self.in_ram or text in self.on_disk for text in texts)

    def refill(self, upcoming: Iterable[str]) -> None:
        self._encode(self._next_for_ram(upcoming), lambda *_: None)

    def _one(self, text: str) -> Tensor:
        if text in self.on_disk and self._path(text).exists():
            return load(self._path(text).read_bytes())["states"]
        return self.in_ram[text] if text in self.in_ram else self.pipeline.encode_text(text)

    def __call__(self, texts: list[str]) -> tuple[Tensor, list[int]]:
        """States [B, L, S, E] padded on the right, and each caption's length."""
        states = [self._one(text).to(self.pipeline.device) for text in texts]
        return torch.nn.utils.rnn.pad_sequence(states, batch_first=True), [len(row) for row in states]


class ModulationTable:
    """The frozen model's modulation for noise levels that are known ahead. Its 4 GB of weights are fetched once."""

    @torch.no_grad()
    def __init__(self, pipeline: Pipeline, sigmas: Sequence[float]) -> None:
        self.device, self.rows = pipeline.device, dict[float, list[Tensor]]()
        for first in range(0, len(sigmas), MODULATION_ROWS):
            part = sigmas[first : first + MODULATION_ROWS]
            table = pipeline.transformer.modulate(torch.tensor(part, device=self.device), pipeline.dtype)
            self.rows |= zip(part, map(list, zip(*(block.cpu() for block in table))))

    def __call__(self, sigmas: Sequence[float]) -> list[Tensor]:
        return [torch.stack(rows).to(self.device) for rows in zip(*(self.rows[sigma] for sigma in sigmas))]
