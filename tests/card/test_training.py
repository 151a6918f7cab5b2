"""Training at full depth on simulated cards. Sizes are in GiB at full scale."""

import re

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fibo_model.errors import FiboError
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.loop import Cancelled, Monitor, train
from fibo_model.training.vram import VramEstimate
from support.card.memory import GIB
from support.card.miniature import CAPTION, CAPTION_TOKENS, SIZE
from support.data import mixed_pairs, write_dataset

RANK_32 = {"rank": 1, "accumulation": 1, "caption_dropout": 0}  # at this width


@pytest.fixture
def dataset(tmp_path):
    images = (Image.new("RGB", (SIZE, SIZE), colour) for colour in ("red", "blue"))
    return read_dataset(write_dataset(tmp_path / "data", [(CAPTION, *images)]), DatasetSettings())


class Watch(Monitor):
    def __init__(self, stop_after=None):
        self.stop_after, self.steps, self.encodings = stop_after, 0, 0

    def encoded(self, *_):
        self.encodings += 1

    def stepped(self, losses, *_):
        self.steps = len(losses)

    def cancelled(self):
        return self.steps == self.stop_after


@pytest.mark.parametrize(("gib", "base_8bit"), [(15.5, False), (11.5, True)])
def test_steps_after_a_sample_and_after_resuming(card, miniature, dataset, tmp_path, gib, base_8bit):
    config = TrainConfig(**RANK_32, steps=3, sample_every=1, base_8bit=base_8bit)
    with card(gib), pytest.raises(Cancelled):
        train(Pipeline.load(miniature), dataset, config, tmp_path, Watch(stop_after=1))
    with card(gib) as simulated:
        result = train(Pipeline.load(miniature), dataset, config, tmp_path)
    assert len(result.samples) == 3 and simulated.peak > 0.7 * simulated.capacity


@pytest.mark.parametrize(
    "settings",
    [{}, {"stage": "dpo"}, {"gradient_checkpointing": False, "base_8bit": True}, {"stage": "aesthetic", "full": True}],
    ids=str,
)
def test_the_least_card_that_is_accepted_is_enough(card, miniature, dataset, tmp_path, settings):
    config = TrainConfig(**RANK_32 | settings, steps=2, size=SIZE)
    pipeline = Pipeline.load(miniature, torch.bfloat16, torch.device("cuda", 0))
    with card():
        needed = VramEstimate(pipeline, text_tokens=CAPTION_TOKENS, images=1).total_bytes(config) / GIB
    with card(needed + 0.01) as simulated:
        train(pipeline, dataset, config, tmp_path)
    print(f"{settings}: said {needed:.1f}, took {simulated.peak / GIB:.1f}")
    assert simulated.peak > 0.6 * simulated.capacity


@pytest.mark.parametrize(
    ("gib", "settings", "advice"),
    [
        (24, {"gradient_checkpointing": False}, "gradient_checkpointing = true"),
        (16, {"batch_size": 4}, "batch_size = 1 and accumulation = 4"),
        (24, {"stage": "aesthetic", "full": True}, "full = false"),
        (24, {"size": 1024}, r"size = \d+"),
        (2, {}, "No setting"),
    ],
    ids=str,
)
def test_a_run_that_cannot_fit_says_so_first(card, miniature, dataset, tmp_path, gib, settings, advice):
    config, watch = TrainConfig(**RANK_32 | settings), Watch()
    with card(gib), pytest.raises(FiboError, match=rf"needs about [\d.]+ GB of VRAM, and {gib}.0 GB are free") as error:
        train(Pipeline.load(miniature), dataset, config, tmp_path, watch)
    assert re.search(rf"(fit with |\. ){advice}[ .]", str(error.value)) and not watch.encodings


@pytest.mark.parametrize("capability", [7, 8])
def test_resuming_equals_not_stopping(card, folder, tmp_path, capability):
    data = read_dataset(mixed_pairs(tmp_path / "data"), DatasetSettings())
    config = TrainConfig(steps=2, size=32, rank=2, accumulation=2, stage="dpo")
    with card(capability=capability):
        whole = train(Pipeline.load(folder), data, config, tmp_path / "whole")
        with pytest.raises(Cancelled):
            train(Pipeline.load(folder), data, config, tmp_path / "parts", Watch(stop_after=1))
        parts = train(Pipeline.load(folder), data, config, tmp_path / "parts")
    torch.testing.assert_close(load_file(whole.path), load_file(parts.path), rtol=0, atol=0)
