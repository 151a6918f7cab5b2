"""LoRA files through the stock nodes, against peft's weights."""

import copy

import pytest
from safetensors.torch import load_file, save_file

from support.graphs import LORA_LOADERS, WIRE, TextToImage
from support.loras import FORMS, encoder_lora, peft_folder, with_weights
from support.server import RunFailed
from support.tiny import psnr, random_lora, reference, relative_error, tiny_pipeline


def listed(comfy, file):
    return str(file.relative_to(comfy.base / "models" / "loras"))


def saved(comfy, name, tensors):
    save_file(tensors, comfy.path("models", "loras", f"{name}.safetensors"))
    return f"{name}.safetensors"


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_pefts_weights_and_image(comfy, oracle, form):
    file, merged = FORMS[form](oracle.transformer, comfy.path("models", "loras", form))
    g = TextToImage()
    model = g.LoraLoaderModelOnly(model=g.model, lora_name=listed(comfy, file), strength_model=1)[0]
    g.ModelSave(model=model, filename_prefix=f"merged/{form}")
    nodes = [g.draw_with_lora(loader, listed(comfy, file)) for loader in LORA_LOADERS]
    outputs, expected = comfy.run(g), reference(with_weights(oracle, merged), WIRE)[0]
    weights = load_file(comfy.base / "output" / "merged" / f"{form}_00001_.safetensors")
    assert max(relative_error(weights[f"model.diffusion_model.{name}"], t) for name, t in merged.items()) < 1e-5
    assert min(psnr(comfy.pictures(outputs[node])[0], expected) for node in nodes) > 50
    assert psnr(reference(oracle, WIRE)[0], expected) < 40


@pytest.mark.parametrize("prefix", ["transformer.", "base_model.model.", "diffusion_model."])
@pytest.mark.parametrize("loader", LORA_LOADERS)
def test_every_layer_at_a_strength_and_nothing_left_behind(comfy, oracle, prefix, loader):
    adapted = copy.deepcopy(oracle)
    adapted.transformer.load_lora_adapter(random_lora(oracle.transformer))
    adapted.transformer.set_adapters(["default_0"], [0.6])
    g, log = TextToImage(), len(comfy.log)
    node = g.draw_with_lora(loader, saved(comfy, prefix, random_lora(oracle.transformer, prefix)), strength=0.6)
    assert psnr(comfy.images(g, node)[0], reference(adapted, WIRE)[0]) > 50
    assert "not loaded" not in comfy.log[log:].lower()
    g = TextToImage()
    assert psnr(comfy.images(g, g.draw(denoise=0.99999))[0], reference(oracle, WIRE)[0]) > 50


def test_two_bypass_loras_both_apply(comfy, oracle):
    adapted, name = copy.deepcopy(oracle), saved(comfy, "twice", random_lora(oracle.transformer))
    adapted.transformer.load_lora_adapter(random_lora(oracle.transformer))
    g = TextToImage()
    first = g.LoraLoaderBypassModelOnly(model=g.model, lora_name=name, strength_model=0.7)[0]
    second = g.LoraLoaderBypassModelOnly(model=first, lora_name=name, strength_model=0.3)[0]
    assert psnr(comfy.images(g, g.draw(second))[0], reference(adapted, WIRE)[0]) > 50


@pytest.mark.parametrize("loader", [*LORA_LOADERS[:2], "SetClipHooks"])
def test_the_text_encoders_part(comfy, oracle, loader):
    adapted = copy.deepcopy(oracle)
    tensors, adapted.text_encoder = encoder_lora(oracle.text_encoder)
    g = TextToImage()
    node = g.draw_with_lora(loader, saved(comfy, "encoder", tensors))
    expected = reference(adapted, WIRE)[0]
    assert psnr(comfy.images(g, node)[0], expected) > 50 > psnr(reference(oracle, WIRE)[0], expected)


@pytest.mark.parametrize("loader", LORA_LOADERS)
@pytest.mark.parametrize("fault", ["more blocks", "no layer", "another width"])
def test_whole_or_refused(comfy, oracle, loader, fault):
    tensors = random_lora(oracle.transformer)
    tensors = {
        "more blocks": random_lora(tiny_pipeline(dual=3).transformer),
        "no layer": {f"unet.{key}": tensor for key, tensor in tensors.items()},
        "another width": {key: tensor[:, :1].clone() for key, tensor in tensors.items()},
    }[fault]
    g = TextToImage()
    g.draw_with_lora(loader, saved(comfy, fault, tensors))
    with pytest.raises(RunFailed, match="trained for another model"):
        comfy.run(g)


def test_a_hook_tells_copies_with_different_settings_apart(comfy, oracle):
    files = {}
    for alpha in (2, 16):
        folder = comfy.path("models", "loras", f"alpha {alpha}")
        files[alpha] = peft_folder(oracle.transformer, folder, lora_alpha=alpha)
    files[2][0].write_bytes(files[16][0].read_bytes())
    g = TextToImage()
    node = g.draw_with_lora("CreateHookLora", listed(comfy, files[16][0]))
    assert psnr(comfy.images(g, node)[0], reference(with_weights(oracle, files[16][1]), WIRE)[0]) > 50
    g.draw_with_lora("CreateHookLora", listed(comfy, files[2][0]))
    with pytest.raises(RunFailed, match="same tensors but different settings"):
        comfy.run(g)
