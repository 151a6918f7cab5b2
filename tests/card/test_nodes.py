"""The nodes on a card: with both of ComfyUI's patchers, and with and without bfloat16."""

import copy
import json
from typing import NamedTuple

import pytest
from safetensors.torch import load_file, save_file

from fibo_model.caption import Caption
from fibo_model.checkpoint.convert import convert
from support.data import mixed_pairs
from support.edits import INSTRUCTION, PICTURES, edited
from support.gguf_files import write_gguf
from support.graphs import LORA_LOADERS, WIRE, TextToImage
from support.loras import FORMS, encoder_lora, with_weights
from support.server import Graph, RunFailed
from support.tiny import psnr, random_lora, reference


class Setup(NamedTuple):
    capability: int
    flags: tuple[str, ...]
    least_psnr: float  # against diffusers in float32


LEGACY = "--disable-dynamic-vram"
SETUPS = {
    "dynamic bf16": Setup(8, (), 30),
    "legacy bf16": Setup(8, (LEGACY,), 30),
    "dynamic fp16": Setup(7, ("--fp16-unet",), 42),
    "legacy fp32": Setup(7, (LEGACY,), 42),
}
ALL_FIELDS = "\n".join(Caption.model_fields)  # locked, or a random model would write for minutes
QUICK = {"steps": 2, "cfg": 2}


@pytest.fixture(scope="module")
def published(oracle, tmp_path_factory):
    """In bfloat16, like Bria's. A file that must be converted on loading would hide what is done to its mapping."""
    pipeline, path = copy.deepcopy(oracle), tmp_path_factory.mktemp("models") / "tiny"
    for network in (pipeline.transformer, pipeline.text_encoder):
        network.bfloat16()
    pipeline.save_pretrained(path, max_shard_size="1MB")
    for network in (pipeline.transformer, pipeline.text_encoder):
        network.float()
    return pipeline, path


@pytest.fixture(scope="module", params=SETUPS)
def comfy(request, start_comfyui, published, vlm_folder):
    setup = SETUPS[request.param]
    with start_comfyui([published[1], vlm_folder], *setup.flags, capability=setup.capability) as running:
        assert ("DynamicVRAM support detected" in running.log) == (LEGACY not in setup.flags)
        running.setup = setup
        running.files = {None: None}
        for kind in ("int8", "fp8"):
            names = [f"tiny-{part}.safetensors" for part in (f"transformer-{kind}", f"text_encoder-{kind}", "vae")]
            running.files[kind] = names
            list(convert(published[1], "tiny", running.base / "models", kind))
        yield running


def shows(comfy, image, pipeline, loss=0):
    return psnr(image, reference(pipeline, WIRE, **QUICK)[0]) > comfy.setup.least_psnr - loss


def dequantized(comfy, pipeline, kind):
    pipeline = copy.deepcopy(pipeline)
    if kind:
        networks = {"diffusion_models": pipeline.transformer, "text_encoders": pipeline.text_encoder}
        for (folder, network), name in zip(networks.items(), comfy.files[kind]):
            tensors = load_file(comfy.base / "models" / folder / name)
            values = {key: t.float() * tensors.get(f"{key}_scale", 1) for key, t in tensors.items()}
            network.load_state_dict(values, strict=False)
    return pipeline


@pytest.mark.parametrize("kind", [None, "int8", "fp8"])
def test_from_caption_to_png(comfy, published, kind):
    g = TextToImage(files=comfy.files[kind])
    pixels = g.VAEDecode(samples=g.sampler(g.model, g.text[0], g.text[1], g.empty(), **QUICK), vae=g.vae)[0]
    [image] = comfy.images(g, g.FiboSaveImage(images=pixels, caption=g.text[2], filename_prefix="fibo"))
    assert shows(comfy, image, dequantized(comfy, published[0], kind)) and image.info["fibo_caption"] == WIRE


@pytest.mark.parametrize("kind", [None, "int8"])
@pytest.mark.parametrize("loader", [*LORA_LOADERS, "SetClipHooks"])
def test_loras(comfy, published, kind, loader):
    plain = dequantized(comfy, published[0], kind)
    adapted, tensors = copy.deepcopy(plain), random_lora(plain.transformer)
    adapted.transformer.load_lora_adapter(tensors)
    if loader != "CreateHookLora":
        more, adapted.text_encoder = encoder_lora(plain.text_encoder)
        tensors |= more
    save_file(tensors, comfy.path("models", "loras", f"{loader}.safetensors"))
    g = TextToImage(files=comfy.files[kind])
    [image] = comfy.images(g, g.draw_with_lora(loader, f"{loader}.safetensors", **QUICK))
    rounded_again = kind and loader == "LoraLoader"
    assert shows(comfy, image, adapted, loss=8 * bool(rounded_again)) and not shows(comfy, image, plain, loss=2)
    g = TextToImage(files=comfy.files[kind])
    assert shows(comfy, comfy.images(g, g.draw(denoise=0.99999, **QUICK))[0], plain)


def test_a_hook_changes_the_text_encoder(comfy, published):
    adapted = copy.deepcopy(published[0])
    tensors, adapted.text_encoder = encoder_lora(adapted.text_encoder)
    save_file(tensors, comfy.path("models", "loras", "encoder.safetensors"))
    g = TextToImage()
    [image] = comfy.images(g, g.draw_with_lora("SetClipHooks", "encoder.safetensors", **QUICK))
    errors = [psnr(image, reference(each, WIRE, **QUICK)[0]) for each in (adapted, published[0])]
    assert errors[0] > errors[1] + 3


@pytest.mark.parametrize("form", ["peft's DoRA", "peft's LoKr", "peft's LoHa", "peft's saved modules"])
def test_loras_relatives(comfy, published, form):
    _, merged = FORMS[form](published[0].transformer, comfy.path("models", "loras", form))
    g = TextToImage()
    [image] = comfy.images(g, g.draw_with_lora("LoraLoader", f"{form}/adapter_model.safetensors", **QUICK))
    assert shows(comfy, image, with_weights(published[0], merged))


def test_gguf(comfy, published):
    if "UnetLoaderGGUF" not in comfy.request("/object_info"):
        pytest.skip("ComfyUI-GGUF is not in ComfyUI's custom_nodes")
    path = comfy.path("models", "diffusion_models", "tiny.gguf")
    adapted = with_weights(published[0], write_gguf(path, published[0].transformer.state_dict(), "Q8_0"))
    adapted.transformer.load_lora_adapter(tensors := random_lora(adapted.transformer))
    save_file(tensors, comfy.path("models", "loras", "for gguf.safetensors"))
    g = TextToImage(files=["tiny.gguf", "tiny/text_encoder", "tiny/vae"])
    assert shows(comfy, comfy.images(g, g.draw_with_lora("LoraLoader", "for gguf.safetensors", **QUICK))[0], adapted)


def test_an_edit_and_a_tiled_decode(comfy, published):
    PICTURES[0].save(comfy.path("input", "reference.png"))
    g = Graph()
    load, image = g.FiboLoader(model="tiny"), g.LoadImage(image="reference.png")[0]
    encoded = g.FiboEditEncode(clip=load[1], vae=load[2], image=image, caption=INSTRUCTION)
    latent = g.sampler(load[0], encoded[0], encoded[1], g.empty(96, 64), **QUICK)
    tiles = {"tile_size": 128, "overlap": 32, "temporal_size": 64, "temporal_overlap": 8}
    [result] = comfy.images(g, g.PreviewImage(images=g.VAEDecodeTiled(samples=latent, vae=load[2], **tiles)[0]))
    assert psnr(result, edited(published[0], PICTURES[:1], **QUICK)) > comfy.setup.least_psnr


def test_nag_with_an_area_and_a_mask_for_each_image(comfy):
    g = TextToImage(negative="blurry")
    area = g.ConditioningSetAreaPercentage(conditioning=g.text[0], width=0.5, height=1, x=0.5, y=0, strength=1)[0]
    positive = g.ConditioningCombine(conditioning_1=g.text[0], conditioning_2=area)[0]
    mask = g.SolidMask(value=1, width=64, height=64)[0]
    latent = g.SetLatentNoiseMask(samples=g.empty(batch=2), mask=mask)[0]
    nag = g.NAGuidance(model=g.model, nag_scale=5, nag_alpha=1, nag_tau=2.5)[0]
    nodes = [g.draw(model, positive, latent=latent, steps=1, cfg=1) for model in (g.model, nag)]
    outputs = comfy.run(g)
    assert psnr(*(comfy.pictures(outputs[node])[1] for node in nodes)) < 40


def test_float16_is_offered_honoured_and_checked(comfy, published):
    tensors = published[0].transformer.state_dict()
    loud = {name: (t * 1e6 if name == "x_embedder.weight" else t).bfloat16() for name, t in tensors.items()}
    save_file(loud, comfy.path("models", "diffusion_models", "loud.safetensors"))
    g = TextToImage(files=["loud.safetensors", "tiny/text_encoder", "tiny/vae"])
    g.draw(steps=1, cfg=1)
    if "--fp16-unet" in comfy.setup.flags:
        with pytest.raises(RunFailed, match=r"overflowed float16\. Start ComfyUI without --fp16-unet"):
            comfy.run(g)
    else:
        assert ("--fp16-unet" in comfy.run(g)[g.model[0]]["text"][0]) == (comfy.setup.capability < 8)


@pytest.mark.parametrize("writer", ["FIBO-vlm", "encoder"])
def test_writers(comfy, writer):
    g = Graph()
    if writer == "encoder":
        before = g.PrimitiveString(value='{"short_description": "a fox"}')[0]
        written = g.FiboRefine(vlm=g.FiboLoader(model="tiny")[1], caption=before, instruction="x", locks=ALL_FIELDS)
    else:
        image = g.EmptyImage(width=64, height=64, batch_size=1, color=255)[0]
        written = g.FiboInspire(vlm=g.FiboVLMLoader(model=writer)[0], image=image, instruction="", seed=0)
    shown = g.PreviewAny(source=written[0])
    assert json.loads(comfy.run(g)[shown]["text"][0])["short_description"]
    assert "without CUDA graphs" not in comfy.log


def test_training_with_samples_cancel_and_resume(comfy):
    mixed_pairs(comfy.path("input", "pairs"))
    g, notes = TextToImage(files=comfy.files["int8"]), []
    settings = {"name": "run", "steps": 6, "size": 32, "rank": 2, "accumulation": 1}
    trained = g.FiboTrain(model=g.model, clip=g.clip, vae=g.vae, dataset=g.FiboDataset(folder="pairs")[0], **settings)
    drawn = g.draw(trained[0], **QUICK)

    def cancel_once(message):
        if isinstance(message, dict) and message["type"] == "fibo.status":
            notes.append(message["data"]["text"])
            if len(notes) == 1:
                comfy.request("/interrupt", {})

    with pytest.raises(RunFailed, match="interrupted"):
        comfy.run(g, cancel_once)
    outputs = comfy.run(g, cancel_once)
    assert "Step 6 of 6" in notes[-1] and comfy.pictures(outputs[drawn])
