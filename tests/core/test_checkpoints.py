import json
import shutil
import sys
from pathlib import Path

import huggingface_hub as hub
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedTokenizerFast

from fibo_model.caption import read_caption, to_wire
from fibo_model.checkpoint.components import build, encoder_weights, transformer_weights, vae_weights
from fibo_model.checkpoint.files import read_metadata, read_stored
from fibo_model.checkpoint.tokenizer import SMOLLM3_REPOSITORY, find_tokenizer
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.errors import FiboError
from fibo_model.files.atomic import atomic
from fibo_model.networks.text_encoder import CaptionTokenizer, TextEncoder
from fibo_model.sampling.pipeline import Pipeline
from support.captions import POSTER
from support.tiny import lively, random_lora, relative_error


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def shard(copy):
    return sorted((copy / "transformer").glob("*-of-*"))[1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), r"cut short: it has [\d,]+ bytes, and [\d,]+ were"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "LFS pointer"),
        (lambda path: torch.save({}, path), "not a safetensors file"),
    ],
)
def test_a_bad_shard_is_named(copy, damage, message):
    damage(path := shard(copy))
    with pytest.raises(FiboError, match=f"{path.name}.*{message}"):
        Pipeline.load(copy)


def test_a_wrong_file_is_named_with_what_was_expected(oracle, folder, tmp_path):
    tensors = oracle.transformer.state_dict()
    cases = {
        "a LoRA; a FIBO transformer was expected": random_lora(oracle.transformer),
        "holds a Wan 2.2 VAE": oracle.vae.state_dict(),
        "Fibo 2.0": {"noise_refiner.0.weight": torch.ones(1), "perceiver.latents": torch.ones(1)},
        "lacks proj_out.bias": {name: t for name, t in tensors.items() if name != "proj_out.bias"},
        r"proj_out.bias is \[3\]; \[48\] was expected": tensors | {"proj_out.bias": torch.ones(3)},
        "quantization": tensors | {"proj_out.weight_scale": torch.ones(1)},
    }
    for message, contents in cases.items():
        save_file(contents, tmp_path / "wrong.safetensors")
        with pytest.raises(FiboError, match=message):
            transformer_weights(read_stored(tmp_path / "wrong.safetensors"))
    for load in (encoder_weights, vae_weights):
        with pytest.raises(FiboError, match="holds a FIBO transformer"):
            load(read_stored(folder / "transformer"))


def test_brias_own_class_name_and_unused_keys_load(copy):
    path = copy / "transformer" / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"_class_name": "Bria4Transformer2DModel", "x": None}))
    assert Pipeline.load(copy).transformer.config.blocks == 5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weights_are_mapped_from_the_files_and_not_copied(folder):
    pipeline = Pipeline.load(folder)
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]
    spans = [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
    for weight in (*pipeline.transformer.parameters(), *pipeline.encoder.parameters()):
        assert any(weight.data_ptr() in span for span in spans)


def test_convert(fibo, shallow, tmp_path):
    folder = shallow[1]
    files = fibo("convert", folder, "--out", tmp_path).out.splitlines()
    loaders = {"transformer": transformer_weights, "text_encoder": encoder_weights, "vae": vae_weights}
    for file, (part, load) in zip(files, loaders.items(), strict=True):
        (config, tensors), (expected_config, expected) = load(read_stored(Path(file))), load(read_stored(folder / part))
        assert config == expected_config
        torch.testing.assert_close(tensors, expected, rtol=0, atol=0)
    assert find_tokenizer(read_stored(Path(files[1])), {})("ab") == Pipeline.load(folder).tokenizer("ab")
    assert "exist already" in fibo("convert", folder, "--out", tmp_path).err


@pytest.fixture(scope="module")
def smollm3():
    """The real tokenizer's file and config, 17 MB."""
    try:
        tokenizer, config = (
            Path(hub.hf_hub_download(SMOLLM3_REPOSITORY, f"{n}.json")) for n in ("tokenizer", "config")
        )
    except OSError:
        pytest.skip("Hugging Face can't be reached")
    return tokenizer, json.loads(config.read_text())


def test_the_real_tokenizer_gives_the_ids_that_transformers_does(smollm3):
    wire = to_wire(read_caption(POSTER))
    theirs = PreTrainedTokenizerFast(tokenizer_file=str(smollm3[0]))(wire).input_ids
    assert CaptionTokenizer(smollm3[0].read_text(encoding="utf-8"), 128000)(wire) == theirs
    assert len(theirs) > 600


def test_a_bare_smollm3_file_finds_its_sizes_and_tokenizer(smollm3, tmp_path, monkeypatch):
    from transformers import SmolLM3Config, SmolLM3Model

    real, published = smollm3
    smaller = {"hidden_size": 128, "intermediate_size": 32, "num_attention_heads": 1, "num_key_value_heads": 1}
    theirs = lively(SmolLM3Model(SmolLM3Config(**published | smaller)), 0)
    save_file(theirs.state_dict(), tmp_path / "bare.safetensors")
    stored = read_stored(tmp_path / "bare.safetensors")
    config, tensors = encoder_weights(stored)
    tokenizer = find_tokenizer(stored, config)  # in Hugging Face's cache
    ids = torch.tensor([tokenizer("A zebra beside a fire hydrant.")])
    expected = torch.stack(theirs(ids, output_hidden_states=True).hidden_states, 2)
    assert relative_error(build(TextEncoder, config, tensors)(ids, torch.float32), expected) < 1e-4
    assert tokenizer("") == [128000]

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: None)
    (tmp_path / "tokenizer.json").write_text(Pipeline.load("demo").tokenizer.definition)  # another model's
    with pytest.raises(FiboError, match="fibo download tokenizer"):
        find_tokenizer(stored, config)
    assert find_tokenizer(stored, config, [real]).definition == tokenizer.definition


def test_a_header_is_read_without_mapping_the_file(folder):
    if not Path("/proc/self/maps").exists():
        pytest.skip("this system doesn't list a process's mappings")
    file, mapped = next((folder / "vae").glob("*.safetensors")).resolve(), []
    copy = shutil.copy(file, file.parents[2] / "only its header.safetensors")

    def look(*_):
        mapped.append(str(copy) in Path("/proc/self/maps").read_text())

    sys.setprofile(look)
    try:
        metadata = read_metadata(copy)
    finally:
        sys.setprofile(None)
    assert metadata == {"format": "pt"} and not any(mapped)


def test_a_failed_write_leaves_the_old_file_and_no_part(tmp_path):
    save_file({"a": torch.ones(1)}, path := tmp_path / "file.safetensors")
    with pytest.raises(FiboError, match=r"file\.safetensors: disk full"), atomic(path) as partial:
        partial.write_bytes(b"half")
        raise OSError("disk full")
    assert list(tmp_path.iterdir()) == [path]
    assert load_file(path)["a"] == 1


def test_finding_comfyui(tmp_path, monkeypatch):
    from fibo_model.cli import comfyui

    def install(root):
        (root / "comfy").mkdir(parents=True)
        (root / "main.py").touch()
        return root

    monkeypatch.delenv("COMFYUI_PATH", raising=False)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(comfyui, "__file__", str(tmp_path / "b" / "custom_nodes" / "pack" / "cli" / "comfyui.py"))
    assert find_comfyui() is None
    assert install(comfyui.comfy_cli_workspaces()[-1]) == find_comfyui()
    assert install(tmp_path / "b") == find_comfyui()
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path / "c"))
    with pytest.raises(FiboError, match="COMFYUI_PATH"):
        find_comfyui()
    assert install(tmp_path / "c") == find_comfyui()
