"""Quantized and GGUF files in a real ComfyUI, against diffusers with the values that they hold."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from fibo_model.caption import to_wire
from fibo_model.checkpoint.files import tensor_text
from support.data import mixed_pairs
from support.gguf_files import write_gguf
from support.server import Graph, RunFailed
from support.tiny import CAPTION, psnr, random_lora, reference

WIRE = to_wire(CAPTION)


def test_residency_offloading_and_compilation(comfyui_root):
    command = [
        shutil.which("pytest", path=Path(sys.executable).parent),
        "-q",
        Path(__file__).with_name("in_process.py"),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def parts(g, unet, clip="tiny/text_encoder"):
    loaded = g.FiboDiffusionModelLoader(unet_name=unet), g.FiboTextEncoderLoader(clip_name=clip)
    return loaded[0][0], loaded[1][0], g.FiboVAELoader(vae_name="tiny/vae")[0]


def render(comfy, unet, clip="tiny/text_encoder", lora=None):
    g = Graph()
    model, clip, vae = parts(g, unet, clip)
    if lora:
        model = getattr(g, lora)(
            model=model, clip=clip, lora_name="all.safetensors", strength_model=1, strength_clip=1
        )[0]
    text = g.FiboTextEncode(clip=clip, caption=WIRE)
    return comfy.images(g, g.show(g.sampler(model, text[0], text[1], g.empty()), vae))[0]


def held(path):
    tensors = load_file(path)
    return {name: t.float() * tensors.get(f"{name}_scale", 1) for name, t in tensors.items()}


def diffusers_images(comfy, oracle, transformer, encoder=None):
    """Without and with a LoRA."""
    pipeline, lora = copy.deepcopy(oracle), random_lora(oracle.transformer)
    save_file(lora, comfy.path("models", "loras", "all.safetensors"))
    pipeline.transformer.load_state_dict(transformer, strict=False)
    pipeline.text_encoder.load_state_dict(encoder or {}, strict=False)
    plain = reference(pipeline, WIRE)[0]
    pipeline.transformer.load_lora_adapter(lora)
    return plain, reference(pipeline, WIRE)[0]


@pytest.mark.parametrize("kind", ["int8", "fp8"])
def test_quantized_files_and_loras_on_them(comfy, fibo, folder, oracle, kind):
    unet, clip = map(
        Path, fibo("convert", folder, "--quantize", kind, "--out", comfy.base / "models").out.split("\n")[:2]
    )
    plain, adapted = diffusers_images(comfy, oracle, held(unet), held(clip))
    assert psnr(render(comfy, unet.name, clip.name, "LoraLoaderBypass"), adapted) > 50
    # Core rounds a merged LoRA to 8 bits again.
    assert psnr(render(comfy, unet.name, clip.name, "LoraLoader"), adapted) > psnr(plain, adapted) + 8
    assert psnr(render(comfy, unet.name, clip.name), plain * 255 // 1 / 255) > 55  # cut to 8 bits, as ComfyUI does
    assert 65 > psnr(plain, reference(oracle, WIRE)[0]) > 30


def test_other_tools_markings_and_8_bit_activations(comfy, fibo, folder, oracle, tmp_path):
    unet = Path(fibo("convert", folder, "--quantize", "int8", "--activations", "--out", tmp_path).out.split("\n")[0])
    tensors = load_file(unet)
    markers = [name for name in tensors if name.endswith(".comfy_quant")]
    layers = {name.rpartition(".")[0]: json.loads(tensor_text(tensors.pop(name))) for name in markers}
    metadata = {"_quantization_metadata": json.dumps({"layers": layers})}
    save_file(tensors, comfy.path("models", "diffusion_models", "theirs.safetensors"), metadata)
    assert 52.5 > psnr(render(comfy, "theirs.safetensors"), diffusers_images(comfy, oracle, held(unet))[0]) > 40


def test_a_lora_trains_on_quantized_files(comfy, fibo, folder):
    fibo("convert", folder, "--quantize", "int8", "--out", comfy.base / "models")
    mixed_pairs(comfy.path("input", "for 8 bits"))
    g = Graph()
    model, clip, vae = parts(g, "tiny-transformer-int8.safetensors", "tiny-text_encoder-int8.safetensors")
    data = g.FiboDataset(folder="for 8 bits")[0]
    g.FiboTrain(model=model, clip=clip, vae=vae, dataset=data, name="8 bits", steps=1, size=64, sample_every=0)
    comfy.run(g)
    assert [*(comfy.base / "output").rglob("8 bits/*.safetensors")]


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
def test_gguf(comfy, oracle, kind):
    path = comfy.path("models", "diffusion_models", f"tiny-{kind}.gguf")
    values = write_gguf(path, oracle.transformer.state_dict(), kind)
    if "UnetLoaderGGUF" not in comfy.request("/object_info"):
        with pytest.raises(RunFailed, match="need the ComfyUI-GGUF node pack"):
            render(comfy, path.name)
        pytest.skip("ComfyUI-GGUF is not in ComfyUI's custom_nodes")
    plain, adapted = diffusers_images(comfy, oracle, values)
    assert psnr(render(comfy, path.name, lora="LoraLoader"), adapted) > 45  # that pack unpacks in float16
    assert psnr(render(comfy, path.name), plain) > 45 > psnr(plain, adapted)
    path.with_stem("cut").write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(RunFailed, match="not a whole GGUF file"):
        render(comfy, "cut.gguf")
