"""Bria's input/output pairs."""

import csv
import json

import torch
from PIL import Image

from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.batches import make_batch, micro_batches, sample_at
from fibo_model.training.caches import LatentCache, TextCache
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.objectives import flow_error
from support.edits import PICTURES
from support.oracle import velocity
from support.tiny import psnr


def write_pairs(folder, rows):
    folder.mkdir()
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["input_file_name", "output_file_name", "caption"])
        for index, (before, after, caption) in enumerate(rows):
            before.save(folder / f"in{index}.png")
            after.save(folder / f"out{index}.png")
            table.writerow([f"in{index}.png", f"out{index}.png", caption])
    return folder


def test_the_loss_is_that_of_diffusers_with_the_input_as_a_reference(folder, oracle, tmp_path):
    captions = "add snow", '{"edit_instruction": "make it glow at night"}', "crop it", '{"short_description": "a fox"}'
    rows = [(PICTURES[i], PICTURES[2].rotate(90 * n), c) for n, (i, c) in enumerate(zip((0, 0, 1, 0), captions))]
    dataset = read_dataset(write_pairs(tmp_path / "data", rows), DatasetSettings())
    assert "Usable: 3 (edits: 3)" in dataset.report() and "no usable row" not in dataset.report()
    assert "needs an instruction" in dataset.bad_rows[0]
    assert json.loads(dataset.examples[0].caption) == {"edit_instruction": "add snow"}

    pipeline, config = Pipeline.load(folder, torch.float32, torch.device("cpu")), TrainConfig(caption_dropout=0)
    latents, texts = LatentCache(pipeline, tmp_path), TextCache(pipeline, tmp_path, 0, 0)
    groups = micro_batches([sample_at(i, dataset.examples, 64, config) for i in range(3)], 3)
    assert sorted(map(len, groups)) == [1, 2]
    group = max(groups, key=len)
    for each in group:
        for picture, size in zip((each.example.picture, *each.example.references), each.sizes):
            latents.fill(picture, size)
    batch = make_batch(group, latents, texts, None, False)

    def theirs(noisy, states, sigmas, lengths, references):
        rows = zip(noisy, states, sigmas, lengths, references[0])
        return torch.cat(
            [velocity(oracle.transformer, x[None], s[None, :n], t[None], None, [r[None]]) for x, s, t, n, r in rows]
        )

    assert torch.allclose(flow_error(pipeline.transformer, batch, batch.clean), flow_error(theirs, batch, batch.clean))


def test_a_lora_learns_to_use_its_reference(fibo, tmp_path):
    """Every pair has the same caption, so only the reference can say which colour to draw."""
    colours = [Image.new("RGB", (64, 64), name) for name in ("#203060", "#e0c8a8")]
    data = write_pairs(tmp_path / "data", [(a, b, "swap the colour") for a, b in (colours, colours[::-1])])
    (tmp_path / "c.toml").write_text(
        "rank = 8\nlearning_rate = 5e-3\nbatch_size = 2\naccumulation = 1\nsample_every = 150\n"
    )
    options = "--steps", 150, "--size", 32, "--config", tmp_path / "c.toml"
    assert fibo("train", "--model", "demo", "--data", data, "--out", tmp_path / "run", *options).status == 0
    for index in (0, 1):
        more = "--lora", tmp_path / "run" / "lora.safetensors", "--image", data / f"in{index}.png", "--size", "32x32"
        colours[index].resize((32, 32)).save(data / f"in{index}.png")
        fibo("generate", "swap the colour", "--model", "demo", *more, "--out", tmp_path / "out.png")
        wanted, given = (
            psnr(Image.open(tmp_path / "out.png"), colours[i].resize((32, 32))) for i in (1 - index, index)
        )
        assert wanted > given + 8
