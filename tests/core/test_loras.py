"""LoRA files in the command, against peft's weights."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from fibo_model.checkpoint.lora_updates import Update
from fibo_model.cli.arguments import lora
from fibo_model.cli.loading import load_pipeline
from fibo_model.errors import FiboError
from support.loras import FORMS, encoder_lora, peft_folder
from support.tiny import random_lora, relative_error, tiny_pipeline


def worst_error(network, expected):
    return max(relative_error(tensor, expected[name]) for name, tensor in network.state_dict().items())


def loaded(folder, *loras):
    return load_pipeline(str(folder), [lora(str(each)) for each in loras], "float32")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_pefts_weights(folder, oracle, tmp_path, form):
    file, merged = FORMS[form](oracle.transformer, tmp_path)
    assert worst_error(oracle.transformer, merged) > 0.05
    for path in (file, file.parent):
        assert worst_error(loaded(folder, path).transformer, merged) < 1e-5


@pytest.mark.parametrize("form", ["diffusers' metadata", "peft's DoRA", "peft's saved modules"])
def test_a_strength(folder, oracle, tmp_path, form):
    file, merged = FORMS[form](oracle.transformer, tmp_path)
    expected = {name: base.lerp(merged[name], -0.25) for name, base in oracle.transformer.state_dict().items()}
    assert worst_error(loaded(folder, f"{file}:-.25").transformer, expected) < 1e-5


def test_the_text_encoders_part(folder, oracle, tmp_path):
    tensors, merged = encoder_lora(oracle.text_encoder, "text_encoder.")
    save_file(tensors | random_lora(oracle.transformer), tmp_path / "both.safetensors")
    assert worst_error(loaded(folder, tmp_path / "both.safetensors").encoder, merged.state_dict()) < 1e-5


def test_another_files_config_is_not_taken(folder, oracle, tmp_path):
    peft_folder(oracle.transformer, tmp_path / "loras")
    for place in (tmp_path, tmp_path / "loras"):
        save_file(random_lora(oracle.transformer), place / "plain.safetensors")
    alone, beside = (loaded(folder, place / "plain.safetensors") for place in (tmp_path, tmp_path / "loras"))
    assert worst_error(beside.transformer, alone.transformer.state_dict()) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: random_lora(tiny_pipeline(dual=3).transformer), "another model: .* matches no layer"),
        (lambda tensors: {key: t for key, t in tensors.items() if "to_k.lora_B" not in key}, "only a part"),
        (lambda tensors: tensors | {"transformer.proj_out.lora_A.weight": torch.ones(2, 3)}, "doesn't fit proj_out"),
        (lambda tensors: tensors | {"transformer.proj_out.oft_blocks": torch.ones(2)}, "has the tensor .*oft_blocks"),
        (lambda tensors: tensors | {"proj_out.lora_A.other.weight": torch.ones(2, 64)}, "more than one adapter"),
        (lambda tensors: tiny_pipeline().transformer.state_dict(), "a model's own weights"),
    ],
    ids=["more blocks", "a half", "a shape", "OFT", "two adapters", "a model"],
)
def test_whole_or_refused(folder, oracle, tmp_path, change, message):
    save_file(change(random_lora(oracle.transformer)), tmp_path / "x.safetensors")
    with pytest.raises(FiboError, match=message):
        loaded(folder, tmp_path / "x.safetensors")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"init_lora_weights": "pissa_niter_4"}, "base model that pissa"),
        ({"layer_replication": [[0, 1]]}, "layer_replication"),
        ({"peft_type": "VERA"}, "VERA adapter"),
        ({"use_dora": True}, "no magnitudes"),
        ({"lora_alpha": "16"}, "not numbers"),
        ({"alpha_pattern": {"(": 1}}, "usable patterns"),
    ],
    ids=str,
)
def test_a_config_that_cannot_be_followed(folder, oracle, tmp_path, setting, message):
    peft_folder(oracle.transformer, tmp_path)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | setting))
    with pytest.raises(FiboError, match=message):
        loaded(folder, tmp_path)


@given(st.integers(0, 999), st.sampled_from([(5, 1), (1, 7)]))
def test_dora_gives_each_row_or_column_its_magnitude(seed, shape):
    generator = torch.Generator().manual_seed(seed)
    weight, up, down, magnitude = (torch.rand(size, generator=generator) for size in ((5, 7), (5, 2), (2, 7), shape))
    merged = Update("lora", (up, down), 2.0, magnitude).applied(weight, 1)
    assert relative_error(merged.norm(dim=shape.index(1), keepdim=True), magnitude) < 1e-5
