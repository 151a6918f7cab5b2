"""Knowing when to stop, going on, and what a run computes ahead."""

import json
from dataclasses import replace

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.flop_counter import FlopCounterMode

from fibo_model.caption.library import Library
from fibo_model.errors import FiboError
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.adapters import lora_pairs
from fibo_model.training.batches import Batch
from fibo_model.training.caches import ModulationTable, TextCache
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.image_run import ImageRun
from fibo_model.training.loop import Cancelled, Monitor
from fibo_model.training.stages import train
from fibo_model.training.trainer import Trainer
from support.data import mixed_pairs

QUICK = {"size": 32, "steps": 4, "rank": 2, "learning_rate": 1e-2, "accumulation": 1}


class Watch(Monitor):
    def __init__(self, stop_after=None):
        self.stop_after, self.steps, self.prepared = stop_after, [], set()

    def preparing(self, what, *_):
        self.prepared.add(what)

    def stepped(self, losses, *_):
        self.steps.append(len(losses))

    def cancelled(self):
        return self.stop_after in self.steps


@pytest.fixture
def pipeline(folder):
    pipeline = Pipeline.load(folder, torch.float32)
    return replace(pipeline, defaults=replace(pipeline.defaults, steps=1))


@pytest.fixture
def run(pipeline, tmp_path):
    dataset = read_dataset(mixed_pairs(tmp_path / "data"), DatasetSettings(trigger="zxq", subject="style"))

    def trained(out="run", monitor=None, start=None, **settings):
        return train(pipeline, dataset, TrainConfig(**QUICK | settings), tmp_path / out, monitor, continue_from=start)

    return trained


def same(one, other, within=0):
    torch.testing.assert_close(load_file(one), load_file(other), rtol=0, atol=within)


def test_the_best_checkpoint_is_kept_through_a_resume_and_any_can_be_taken(run, monkeypatch, tmp_path):
    monkeypatch.setattr(ImageRun, "validation_loss", lambda _, done: [0.1, 0.9, 0.8, 0.5, 0.6, 0.7][done])
    settings = {
        "steps": 5,
        "validation": 0.2,
        "schedule": "constant",
        "sample_every": 2,
        "sample_caption": "a\n --- \nb",
    }
    with pytest.raises(Cancelled):
        run(monitor=Watch(4), **settings)
    last, best, sampled = (run(**settings, take=take) for take in ("last", " Best", "2"))
    assert (last.path.name, best.path.name) == ("lora.safetensors", "lora-best.safetensors")
    for steps, result in ((3, best), (2, sampled)):
        same(result.path, run(f"only {steps}", **settings | {"steps": steps}).path, 1e-5)
    assert sorted(file.stem[-1] for file in tmp_path.glob("run/samples/*.safetensors")) == ["2", "4"]
    captions = [json.loads(Image.open(file).info["fibo_caption"])["short_description"] for file in last.samples[4]]
    assert captions == ["a", "b"] and Image.open(last.grid).height > 2 * 256 and "after step 3" in last.summary[0]
    with pytest.raises(FiboError, match="It has: 2, 3, 4, 5"):
        run(**settings, take="1")


def test_validation_is_at_fixed_noise_on_pictures_that_are_not_trained_on(run, monkeypatch, tmp_path):
    seen, losses = {True: set(), False: set()}, Trainer.losses

    def watched(self, batch, step=None):
        seen[step is None] |= {sample.example.where for sample in batch.samples}
        return losses(self, batch, step)

    monkeypatch.setattr(Trainer, "losses", watched)
    still, moving = (run(validation=0.4, validate_every=3, learning_rate=rate).record for rate in (0, 1e-2))
    assert [*dict(moving.validation)] == [0, 3, 4] and len({loss for _, loss in moving.validation}) == 3
    assert {loss for _, loss in still.validation} == {moving.validation[0][1]}
    assert (len(seen[True]), len(seen[False] - seen[True])) == (2, 3) and seen[True].isdisjoint(seen[False])
    logs = [EventAccumulator(str(folder)).Reload() for folder in tmp_path.glob("run/logs/*")]
    curves = [[event.value for event in log.Scalars("validation_loss")] for log in logs]
    assert pytest.approx([loss for _, loss in moving.validation], rel=1e-5) in curves


@pytest.mark.parametrize("settings", [{}, {"stage": "pretrain"}], ids=["lora", "whole"])
def test_a_longer_run_starts_from_the_finished_one(run, settings):
    first = run(**settings, validation=0.2, validate_every=4)
    longer = run(monitor=(watch := Watch()), **settings, validation=0.2, validate_every=4, extra_steps=1)
    assert watch.steps == [5] and longer.record.losses[:4] == first.record.losses and longer.path != first.path
    before, after = (
        load_file(next(each.path.glob("transformer/*.safetensors"), each.path)) for each in (first, longer)
    )
    assert 0.005 < max((after[name] - before[name]).abs().max() for name in before) < 0.0102  # one step of AdamW
    assert (longer.path.parent / longer.record.best).exists()


def test_going_on_from_a_lora_and_choosing_layers(run, tmp_path):
    first = load_file(run(layers="attention", blocks="0, 3 – 4").path)
    assert {".".join(key.split(".")[1:4]) for key in first} == {
        "transformer_blocks.0.attn", "single_transformer_blocks.1.attn", "single_transformer_blocks.2.attn",
    }  # fmt: skip
    alphas = {key.replace("lora_A.weight", "alpha"): torch.tensor(1.0) for key in first if "lora_A" in key}
    save_file(first | alphas, start := tmp_path / "theirs.safetensors")
    second = load_file(run(start=start, rank=3, layers="attention_and_mlp", blocks="0").path)

    def update(tensors, layer):
        return tensors[f"transformer.{layer}.lora_B.weight"] @ tensors[f"transformer.{layer}.lora_A.weight"]

    kept, trained = "single_transformer_blocks.1.attn.to_q", "transformer_blocks.0.attn.to_q"
    torch.testing.assert_close(update(second, kept), update(first, kept) / 2)
    assert (
        not torch.allclose(update(second, trained), update(first, trained) / 2)
        and update(second, "transformer_blocks.0.ff.net.2").any()
    )
    save_file(
        {"transformer.x_embedder.diff_b": torch.zeros(load_file(start)[f"transformer.{kept}.lora_B.weight"].shape[0])},
        start,
    )
    with pytest.raises(FiboError, match="more than a plain LoRA"):
        run(start=start)


def test_prior_preservation_keeps_what_has_no_trigger(run, pipeline, monkeypatch):
    drifts, prior = [], Trainer.prior_losses

    def watched(self, batch):
        assert not any("zxq" in sample.text for sample in batch.samples)
        drifts.append(float((losses := prior(self, batch)).detach()) / self.config.prior_weight)
        return losses

    monkeypatch.setattr(Trainer, "prior_losses", watched)
    for weight in (1e-9, 30):
        run(steps=12, prior_weight=weight, prior_images=2, prior_class="star", learning_rate=3e-3)
    assert drifts[0] == drifts[12] == 0 and sum(drifts[-4:]) < sum(drifts[8:12]) / 2


def test_the_result_is_a_library_entry(run):
    result = run("My Look", monitor=(watch := Watch()), base_8bit=True)
    [file] = result.path.parent.glob("*-library.json")
    assert Library.read(file.read_text(), "").applied({"context": "x"}, "@my-look")["artistic_style"] == "zxq"
    assert watch.prepared == {"Encoding images", "Encoding captions", "Narrowing to 8 bits"}


def test_memory_settings_leave_the_result_as_it_is(run, tmp_path):
    plain, small = run("plain", auto_fit=False).path, 6000 / 2**30
    for number, settings in enumerate([{}, {"text_cache_gb": 0}, {"text_cache_gb": 3 * small, "text_disk_gb": 0}]):
        same(plain, run(str(number), **settings).path)
    assert not any(tmp_path.glob("*/.encoded-captions"))


def test_captions_are_encoded_once_within_the_budgets(pipeline, tmp_path, monkeypatch):
    encoded, encode, size = [], Pipeline.encode_text, 2 * 3 * 16 * 4
    monkeypatch.setattr(Pipeline, "encode_text", lambda self, text: encoded.append(text) or encode(self, text))
    texts = ["aa", "bb", "cc", "dd", "ee"]
    for _ in range(2):  # as after resuming
        (cache := TextCache(pipeline, tmp_path, ram_bytes=2 * size, disk_bytes=2 * size)).fill(texts, lambda *_: None)
    assert encoded == ["aa", "bb", "cc", "dd", "cc", "dd"] and len([*tmp_path.iterdir()]) == 2 and not cache.has(["ee"])
    cache.refill(["ee", "aa", "dd", "cc"])
    assert torch.equal(
        cache(["aa", "dd", "ee"])[0], torch.stack([encode(pipeline, text) for text in ("aa", "dd", "ee")])
    )
    assert encoded[6:] == ["ee"] and len(cache.in_ram) == 2


def test_work_that_is_saved_leaves_the_gradient_as_it_is(pipeline):
    torch.manual_seed(0)
    batch = Batch([], *torch.randn(3, 2, 48, 3, 4), torch.tensor([0.25, 0.75]), torch.randn(2, 6, 3, 16), [6, 6])
    ahead, gradients, flops = (
        replace(batch, modulations=ModulationTable(pipeline, [0.75, 0.5, 0.25])([0.25, 0.75])),
        [],
        [],
    )
    for each, keeping in ((batch, 0), (ahead, 0), (ahead, 5)):
        (trainer := Trainer(pipeline, TrainConfig(rank=2))).recompute(True, keeping)
        for _, up in lora_pairs(trainer.network).values():
            up.data.fill_(0.02)
        with FlopCounterMode(display=False) as counter:
            trainer.losses(each).sum().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in trainer.parameters.values()]))
        flops.append(counter.get_total_flops())
    torch.testing.assert_close(gradients[1:], gradients[:1] * 2)
    assert flops[0] > flops[1] > 1.1 * flops[2]
