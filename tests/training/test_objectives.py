"""Losses and gradients against diffusers with peft."""

import copy
import statistics
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from fibo_model.checkpoint.lora import lora_tensors
from fibo_model.data.pictures import Picture
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.sampling.schedule import shifted
from fibo_model.training.adapters import lora_pairs
from fibo_model.training.batches import Batch, sample_at
from fibo_model.training.config import TrainConfig
from fibo_model.training.examples import Example
from fibo_model.training.trainer import Trainer
from support.oracle import velocity
from support.tiny import relative_error


@pytest.fixture
def batch():
    torch.manual_seed(0)
    clean, rejected, noise = torch.randn(3, 2, 48, 3, 4)
    return Batch(
        [], clean, rejected, noise, sigmas=torch.tensor([0.3, 0.8]), states=torch.randn(2, 6, 3, 16), lengths=[6, 2]
    )


def learner_of(folder, **settings):
    trainer = Trainer(Pipeline.load(folder, device=torch.device("cpu")), TrainConfig(rank=2, **settings))
    for _, up in lora_pairs(trainer.network).values():
        up.data = 0.02 * torch.randn(up.shape, generator=torch.Generator().manual_seed(1))
    return trainer


def their_error(transformer, batch, clean):
    t, mask = batch.sigmas[:, None, None, None], torch.ones(2, 1, 1, 18, dtype=torch.bool)
    mask[1, ..., 2:6] = False
    predicted = velocity(transformer, (1 - t) * clean + t * batch.noise, batch.states, batch.sigmas, mask)
    return F.mse_loss(predicted, batch.noise - clean, reduction="none").mean((1, 2, 3))


@pytest.mark.parametrize("recompute", [True, False])
@pytest.mark.parametrize("kind", ["flow", "constant beta", "dynamic beta"])
def test_loss_and_gradients_match_peft(oracle, folder, batch, kind, recompute):
    settings = {} if kind == "flow" else {"stage": "dpo", "beta": 20, "dynamic_beta": kind == "dynamic beta"}
    trainer, theirs = (
        learner_of(folder, gradient_checkpointing=recompute, **settings),
        copy.deepcopy(oracle.transformer),
    )
    pairs = lora_pairs(trainer.network)
    theirs.load_lora_adapter({k: t.detach().clone() for k, t in lora_tensors(pairs).items()}, adapter_name="x")
    expected = their_error(theirs, batch, batch.clean)
    if kind != "flow":
        win, lose = (
            their_error(theirs, batch, x) - their_error(oracle.transformer, batch, x)
            for x in (batch.clean, batch.rejected)
        )
        beta = 20 * (1 - batch.sigmas) ** 2 if kind == "dynamic beta" else 20
        expected = -torch.sigmoid(-beta / 2 * (win - lose)).log()
    losses = trainer.losses(batch, 0)
    (losses.sum() + expected.sum()).backward()
    assert relative_error(losses.detach(), expected.detach()) < 1e-4
    assert len(pairs) == 2 * 14 + 3 * 6 + 1
    for name, pair in pairs.items():
        layer = theirs.get_submodule(name)
        for ours, reference in zip(pair, (layer.lora_A.x.weight, layer.lora_B.x.weight)):
            assert relative_error(ours.grad, reference.grad) < 1e-3, name


def test_dpo_under_a_lora_holds_one_copy_of_the_model(folder):
    trainer = learner_of(folder, stage="dpo")
    frozen = {p.data_ptr() for p in trainer.network.parameters() if not p.requires_grad}
    assert frozen == {p.data_ptr() for p in trainer.base.parameters()}


def test_the_8bit_base_gives_nearly_the_same_gradient(folder, batch):
    gradients = []
    for int8 in (False, True):
        trainer = learner_of(folder, base_8bit=int8)
        trainer.losses(batch, 0).sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in trainer.parameters.values()]))
    assert trainer.network.single_transformer_blocks[0].proj_mlp.base.weight.dtype == torch.int8
    assert 0 < relative_error(*gradients) < 0.1


def test_clipping(folder, batch):
    trainer = learner_of(folder, clip_norm=0.01)
    trainer.losses(replace(batch, lengths=[6, 6]), 0).sum().backward()
    assert trainer.clip_gradients() > 0.1
    assert trainer.clip_gradients() == pytest.approx(0.01, rel=1e-3)


def test_noise_levels_dropout_and_order():
    examples = [Example(str(i), Picture(None, "", 1.0), "caption") for i in range(50)]
    draws = [sample_at(position, examples, 1024, TrainConfig()) for position in range(5000)]
    assert statistics.median(draw.sigma for draw in draws) == pytest.approx(shifted(0.5, 1.15), abs=0.03)
    assert sum(draw.text == "" for draw in draws) == pytest.approx(500, abs=70)
    epochs = [[int(draw.example.where) for draw in draws[start : start + 50]] for start in (0, 50)]
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == [*range(50)]


@pytest.mark.parametrize(("schedule", "halfway"), [("constant", 1), ("linear", 0.5), ("cosine", 0.5)])
def test_schedules(schedule, halfway):
    config = TrainConfig(steps=1100, learning_rate=1, schedule=schedule)
    assert [config.learning_rate_at(step) for step in (0, 99, 600)] == pytest.approx([0.01, 1, halfway])
