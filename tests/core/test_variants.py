"""What a model's name and its scheduler's config decide."""

import copy
import json
import shutil

import pytest
from diffusers import FlowMatchEulerDiscreteScheduler
from PIL import Image

from fibo_model.checkpoint.variants import VARIANTS, defaults_of, variant_named
from fibo_model.errors import FiboError
from support.graphs import WIRE
from support.tiny import SCHEDULERS, psnr, reference


@pytest.mark.parametrize(
    ("variant", "names"),
    [
        ("FIBO", ["FIBO", "briaai_fibo (1)", "fibo-satellite", "fibo-150k", "fibo 2027-1-5", "FIBO-transformer-int8"]),
        ("Fibo-lite", ["fibo_lite", "my fibo-LITE", "FiboLite", "Fibo.Lite-Q8_0", "models--briaai--Fibo-lite"]),
        ("Fibo-1.5", ["FIBO_1.5", "fibo15", "fibo_v1_5", "Fibo 1.5 bf16"]),
        ("Fibo-Edit", ["fibo_edit", "FiboEdit", "Fibo-Edit-transformer-fp8"]),
        ("Fibo-Edit-1.5-base", ["fibo_edit_1_5", "FiboEdit1.5", "fibo-1.5-edit"]),
        ("Fibo-Edit-1.5-turbo", ["fibo_edit_1.5_turbo", "fibo edit turbo"]),
        (None, ["model", "lite", "fibonacci"]),
    ],
)
def test_names_as_people_spell_them(variant, names):
    assert {name: variant_named(name) for name in names} == dict.fromkeys(names, variant)


def test_each_published_name_is_its_own_variant():
    assert [*map(variant_named, VARIANTS)] == [*VARIANTS]


@pytest.mark.parametrize(
    ("name", "steps", "note"),
    [("fibo_lite", 8, False), ("models--briaai--Fibo-1.5/snapshots/ab", 6, False), ("x", 50, True)],
)
def test_the_commands_defaults(fibo, folder, tmp_path, name, steps, note):
    shutil.copytree(folder, tmp_path / name)
    result = fibo("generate", "a", "--model", tmp_path / name, "--size", 16, "--out", tmp_path / "a.png")
    assert json.loads(Image.open(tmp_path / "a.png").info["fibo_settings"])["steps"] == steps
    assert ("doesn't say which variant" in result.err) == note


@pytest.mark.parametrize("config", SCHEDULERS, ids=str)
def test_the_schedulers_config_is_followed(fibo, oracle, tmp_path, config):
    pipeline = copy.deepcopy(oracle)
    pipeline.scheduler = FlowMatchEulerDiscreteScheduler(**config)
    pipeline.save_pretrained(tmp_path / "model")
    settings = "--size", 64, "--steps", 4, "--seed", 7, "--dtype", "float32", "--out", tmp_path / "a.png"
    fibo("generate", WIRE, "--model", tmp_path / "model", *settings)
    expected = reference(pipeline, WIRE)[0]
    assert psnr(Image.open(tmp_path / "a.png"), expected) > 50 > psnr(reference(oracle, WIRE)[0], expected)


@pytest.mark.parametrize(
    "config", [{"shift_terminal": 0.02}, {"stochastic_sampling": True}, {"max_shift": "x"}], ids=str
)
def test_a_scheduler_that_we_cannot_follow_is_named(tmp_path, config):
    (tmp_path / "model_index.json").write_text("{}")
    (tmp_path / "scheduler").mkdir()
    (tmp_path / "scheduler" / "scheduler_config.json").write_text(json.dumps(config))
    with pytest.raises(FiboError, match=rf"scheduler_config\.json.* {next(iter(config))}"):
        defaults_of(tmp_path)
