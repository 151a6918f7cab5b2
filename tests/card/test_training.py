"""Training at full depth on simulated cards. Sizes are in GiB at full scale."""

import re
from dataclasses import replace

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from fibo_model.errors import FiboError
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.loop import Cancelled, Monitor
from fibo_model.training.stages import train
from fibo_model.training.vram import VramEstimate
from support.card.memory import GIB
from support.card.miniature import CAPTION, CAPTION_TOKENS, SIZE
from support.card.training import RANK_32, passes_on
from support.data import mixed_pairs, scenes, write_dataset


@pytest.fixture
def dataset(tmp_path):
    images = (Image.new("RGB", (SIZE, SIZE), colour) for colour in ("red", "blue"))
    return read_dataset(write_dataset(tmp_path / "data", [(CAPTION, *images)]), DatasetSettings())


class Watch(Monitor):
    def __init__(self, stop_after=None):
        self.stop_after, self.steps, self.encodings = stop_after, 0, 0

    def preparing(self, *_):
        self.encodings += 1

    def stepped(self, losses, *_):
        self.steps = len(losses)

    def cancelled(self):
        return self.steps == self.stop_after


def test_1024_with_samples_and_resuming_fits_12_gb(card, miniature, dataset, tmp_path):
    config = TrainConfig(**RANK_32, steps=2, sample_every=1)
    with card(11.5), pytest.raises(Cancelled):
        train(Pipeline.load(miniature), dataset, config, tmp_path, Watch(stop_after=1))
    with card(11.5) as simulated:
        result = train(Pipeline.load(miniature), dataset, config, tmp_path)
    assert len(result.samples) == 2 and simulated.peak > 0.7 * simulated.capacity


def test_768_fits_8_gb_with_a_batch_that_is_split_for_it(card, miniature, dataset, tmp_path):
    config, notes = TrainConfig(**RANK_32, steps=1, size=128, sample_every=1, batch_size=2), []
    (watch := Watch()).note = notes.append
    with card(7.5):
        train(Pipeline.load(miniature), dataset, config, tmp_path, watch)
    assert re.match(r"Batch 1 × 2; 46 of 46 blocks are recomputed\. [\d.]+ GB of weights stay in RAM", notes[0])


def test_on_24_gb_a_pass_uploads_little_and_spare_memory_saves_work(card, miniature, tmp_path):
    """The captions come from disk. benchmarks/training_memory.py takes 200."""
    found = passes_on(card, 23.5, miniature, tmp_path, captions=4, ram_gb=0)
    assert 0.1 < found["pass"] < 0.3 and found["peak"] > 19 and re.fullmatch(r".*; [23]\d of 46 .*d\.", found["said"])


@pytest.mark.parametrize(
    "settings",
    [{"stage": "dpo"}, {"gradient_checkpointing": False, "base_8bit": True}, {"stage": "aesthetic", "full": True}],
    ids=str,
)
def test_the_least_card_that_is_accepted_is_enough(card, miniature, dataset, tmp_path, settings):
    config = TrainConfig(**RANK_32 | settings, steps=2, size=SIZE, auto_fit=False)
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
    config, watch = TrainConfig(**RANK_32 | settings, auto_fit=False), Watch()
    with card(gib), pytest.raises(FiboError, match=rf"needs about [\d.]+ GB of VRAM, and {gib}.0 GB are free") as error:
        train(Pipeline.load(miniature), dataset, config, tmp_path, watch)
    assert re.search(rf"(fit with |\. ){advice}[ .]", str(error.value)) and not watch.encodings


@pytest.mark.parametrize(
    ("capability", "more"), [(7, {"stage": "dpo"}), (8, {"prior_weight": 1, "prior_images": 1, "validation": 0.2})]
)
def test_resuming_equals_not_stopping(card, folder, tmp_path, capability, more):
    data = read_dataset(mixed_pairs(tmp_path / "data"), DatasetSettings(trigger="t", alpha_masks=True))
    config = TrainConfig(steps=2, size=32, rank=2, accumulation=1, validate_every=2, **more)
    with card(capability=capability):
        pipeline = Pipeline.load(folder)
        pipeline.defaults = replace(pipeline.defaults, steps=1)
        whole = train(pipeline, data, config, tmp_path / "whole")
        with pytest.raises(Cancelled):
            train(pipeline, data, config, tmp_path / "parts", Watch(stop_after=1))
        parts = train(pipeline, data, config, tmp_path / "parts")
    torch.testing.assert_close(load_file(whole.path), load_file(parts.path), rtol=0, atol=0)


@pytest.mark.parametrize("full", [False, True])
def test_a_writer_trains_and_writes_on_a_card(card, fibo, tmp_path, full):
    data = write_dataset(tmp_path / "data", [(describe(scene), draw(scene)) for scene in scenes(1, 0)])
    (config := tmp_path / "c.toml").write_text(f"full = {str(full).lower()}\nseeds = 1\naccumulation = 1")
    with card(10**6) as simulated:
        made = fibo(
            "train-writer",
            "--model",
            "demo",
            "--data",
            data,
            "--out",
            tmp_path / "out",
            "--steps",
            1,
            "--config",
            config,
        )
        written = fibo("expand", "a red star", "--vlm", made.out.strip())
    assert "red star" in written.out and simulated.uploaded, made.err
