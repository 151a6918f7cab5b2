"""Images from a real ComfyUI, against diffusers."""

import copy
import json
import re
import shutil

import pytest
from safetensors.torch import save_file

from fibo_model.caption import to_wire
from fibo_model.caption.wire import PHOTO_NEGATIVE
from fibo_model.checkpoint.convert import convert
from support.graphs import WIRE, TextToImage
from support.hub import files_of
from support.oracle import with_skip_layer_guidance, with_zeroed_negative
from support.server import Graph, RunFailed
from support.tiny import CAPTION, SCHEDULERS, psnr, reference, tiny_pipeline


@pytest.fixture(scope="module")
def expected(oracle):
    return reference(oracle, WIRE)[0]


@pytest.mark.parametrize(("width", "height", "steps", "cfg"), [(64, 64, 4, 5), (112, 48, 11, 1), (272, 400, 3, 2.5)])
def test_ksampler_gives_diffusers_image(comfy, oracle, width, height, steps, cfg):
    g = TextToImage()
    [image] = comfy.images(g, g.draw(latent=g.empty(width, height), steps=steps, cfg=cfg))
    assert psnr(image, reference(oracle, WIRE, width, height, steps, cfg)[0]) > 50


def test_fewer_blocks_than_states_from_extra_model_paths(comfy, shallow):
    g = TextToImage("shallow")
    assert psnr(comfy.images(g, g.draw())[0], reference(shallow[0], WIRE)[0]) > 50


def test_a_batch_and_the_default_negative(comfy, oracle):
    photo = CAPTION | {"style_medium": "photo"}
    g = TextToImage(caption=photo)
    images = comfy.images(g, g.draw(latent=g.empty(batch=2)))
    theirs = reference(oracle, to_wire(photo), negative=PHOTO_NEGATIVE, num_images_per_prompt=2)
    assert min(map(psnr, images, theirs)) > 50
    g = TextToImage(caption=photo, default_negative=False)
    assert psnr(comfy.images(g, g.draw())[0], reference(oracle, to_wire(photo))[0]) > 50


def test_sampler_custom_advanced(comfy, expected):
    g = TextToImage()
    sampled = g.SamplerCustomAdvanced(
        noise=g.RandomNoise(noise_seed=7)[0],
        guider=g.CFGGuider(model=g.model, positive=g.text[0], negative=g.text[1], cfg=5)[0],
        sampler=g.KSamplerSelect(sampler_name="euler")[0],
        sigmas=g.BasicScheduler(model=g.model, scheduler="simple", steps=4, denoise=1)[0],
        latent_image=g.EmptyLatentImage(width=64, height=64, batch_size=1)[0],
    )
    assert psnr(comfy.images(g, g.show(sampled[0], g.vae))[0], expected) > 50


def test_a_model_sampling_node_takes_over_the_shift(comfy, expected):
    g = TextToImage()
    same, other = (
        g.draw(g.ModelSamplingFlux(model=g.model, max_shift=1.15, base_shift=0.5, width=side, height=side)[0])
        for side in (64, 2048)
    )
    outputs = comfy.run(g)
    assert psnr(comfy.pictures(outputs[same])[0], expected) > 50 > psnr(comfy.pictures(outputs[other])[0], expected)


@pytest.mark.parametrize("config", SCHEDULERS, ids=str)
def test_the_schedulers_config_is_followed_and_survives_converting(comfy, oracle, config):
    pipeline, name = copy.deepcopy(oracle), f"scheduler-{SCHEDULERS.index(config)}"
    pipeline.scheduler = type(oracle.scheduler)(**config)
    pipeline.save_pretrained(folder := comfy.path("models", "fibo", name))
    files = [file.name for file in convert(folder, name, comfy.base / "models")]
    for g in (TextToImage(name), TextToImage(files=files)):
        assert psnr(comfy.images(g, g.draw())[0], reference(pipeline, WIRE)[0]) > 50


def test_clip_text_encode_with_a_linked_string(comfy, expected):
    g = TextToImage()
    linked = g.PrimitiveStringMultiline(value=json.dumps(CAPTION, indent=4))[0]
    positive, negative = (g.CLIPTextEncode(clip=g.clip, text=text)[0] for text in (linked, ""))
    assert psnr(comfy.images(g, g.draw(positive=positive, negative=negative))[0], expected) > 50


def test_zero_out_and_combine(comfy, oracle, expected):
    g = TextToImage()
    other = g.FiboTextEncode(clip=g.clip, caption="a much shorter one")[0]
    nodes = [
        g.draw(positive=g.ConditioningCombine(conditioning_1=g.text[0], conditioning_2=g.text[0])[0]),
        g.draw(negative=g.ConditioningZeroOut(conditioning=g.text[0])[0]),
        # The mean of two predictions is guidance of one half from either to the other.
        g.draw(positive=g.ConditioningCombine(conditioning_1=g.text[0], conditioning_2=other)[0], cfg=1),
        g.draw(negative=other, cfg=0.5),
    ]
    outputs = comfy.run(g)
    twice, zeroed, combined, halfway = (comfy.pictures(outputs[node])[0] for node in nodes)
    assert psnr(twice, expected) > 50
    assert psnr(zeroed, reference(with_zeroed_negative(oracle), WIRE, negative=WIRE)[0]) > 50 > psnr(zeroed, expected)
    assert psnr(combined, halfway) > 50


def test_easycache(comfy, oracle):
    g = TextToImage()
    never, eager = (
        g.draw(
            g.EasyCache(model=g.model, reuse_threshold=t, start_percent=0.1, end_percent=1, verbose=False)[0], steps=10
        )
        for t in (0, 3)
    )
    outputs, theirs = comfy.run(g), reference(oracle, WIRE, steps=10)[0]
    assert psnr(comfy.pictures(outputs[never])[0], theirs) > 50 > psnr(comfy.pictures(outputs[eager])[0], theirs) > 25
    assert re.search(r"EasyCache - skipped [1-9]", comfy.log)


def test_skip_layer_guidance(comfy, oracle, expected):
    g = TextToImage()
    layers = {"double_layers": "1", "single_layers": "0", "start_percent": 0, "end_percent": 1, "rescaling_scale": 0}
    node = g.draw(g.SkipLayerGuidanceDiT(model=g.model, scale=1, **layers)[0])
    [image], theirs = comfy.images(g, node), with_skip_layer_guidance(oracle, dual=1, single=0, scale=1)
    assert psnr(image, reference(theirs, WIRE)[0]) > 50 > psnr(image, expected)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler on the CPU")
def test_torch_compile(comfy, shallow):
    g = TextToImage("shallow")
    node = g.draw(g.TorchCompileModel(model=g.model, backend="inductor")[0], cfg=1)
    assert psnr(comfy.images(g, node)[0], reference(shallow[0], WIRE, cfg=1)[0]) > 50
    assert "runs uncompiled" not in comfy.log
    assert any((comfy.base / "inductor").rglob("*.cpp"))  # kernels were generated


def test_merge_save_and_load_each_part_as_a_single_file(comfy, oracle):
    other = tiny_pipeline(seed=9)
    save_file(other.transformer.state_dict(), comfy.path("models", "diffusion_models", "other.safetensors"))
    for mine, theirs in zip(oracle.transformer.parameters(), other.transformer.parameters(), strict=True):
        theirs.lerp_(mine, 0.75)
    g = TextToImage()
    second = g.FiboDiffusionModelLoader(unet_name="other.safetensors")[0]
    merged = g.ModelMergeSimple(model1=g.model, model2=second, ratio=0.75)[0]
    g.ModelSave(model=merged, filename_prefix="diffusion_models/merged")
    g.CLIPSave(clip=g.clip, filename_prefix="clip/saved")
    g.VAESave(vae=g.vae, filename_prefix="vae/saved")
    expected = reference(other, WIRE)[0]
    assert psnr(comfy.images(g, g.draw(merged))[0], expected) > 50

    g = Graph()
    text = g.FiboTextEncode(clip=g.FiboTextEncoderLoader(clip_name="saved_00001_.safetensors")[0], caption=WIRE)
    model = g.FiboDiffusionModelLoader(unet_name="merged_00001_.safetensors")[0]
    node = g.show(
        g.sampler(model, text[0], text[1], g.empty()), g.FiboVAELoader(vae_name="saved_00001_.safetensors")[0]
    )
    assert psnr(comfy.images(g, node)[0], expected) > 50


def test_previews_and_interrupt(comfy, expected):
    previews = []

    def interrupt_at_first_preview(message):
        if isinstance(message, bytes):
            previews.append(message)
            if len(previews) == 1:
                comfy.request("/interrupt", {})

    g = TextToImage()
    g.draw(steps=5000, sampler_name="heun")
    with pytest.raises(RunFailed, match="interrupted"):
        comfy.run(g, interrupt_at_first_preview)
    assert previews[0][8:10] == b"\xff\xd8"
    g = TextToImage()
    assert psnr(comfy.images(g, g.draw(denoise=0.99998))[0], expected) > 50


def test_the_encode_node_reports(comfy):
    g = TextToImage()
    prose = g.FiboTextEncode(clip=g.clip, caption="a zebra", quality="high")
    wire, tokens = g.PreviewAny(source=prose[2]), g.PreviewAny(source=prose[3])
    outputs = comfy.run(g)
    text = '{"short_description":"a zebra","aesthetics":{"preference_score":"high","aesthetic_score":"high"}}'
    assert (outputs[wire]["text"], outputs[tokens]["text"]) == ([text], [str(len(text))])
    assert f"{len(text)} of 3,000 tokens" in outputs[prose]["text"][0]
    assert "expanded" in outputs[prose]["text"][0]


@pytest.mark.parametrize(
    ("caption", "message"),
    [('{"context": "a"\n"style_medium": "b"}', r"line \d, column"), ("x" * 3000, r"3,\d+ tokens.*short_description")],
    ids=str.__len__,
)
def test_the_encode_node_refuses(comfy, caption, message):
    g = TextToImage()
    g.draw(positive=g.FiboTextEncode(clip=g.clip, caption=caption)[0])
    with pytest.raises(RunFailed, match=message):
        comfy.run(g)


def test_a_linked_name_cannot_leave_the_model_folders(comfy, folder):
    g = Graph()
    name = g.ComfySwitchNode(switch=True, on_true=str(folder), on_false="demo")[0]  # its output fits any input
    g.PreviewAny(source=g.FiboLoader(model=name)[0])
    with pytest.raises(RunFailed, match=r"is not one of .*demo"):
        comfy.run(g)


def test_download_node(comfy, comfy_hub, folder):
    assert comfy_hub.requests == []  # nothing has asked so far
    comfy_hub.files = files_of(folder)
    shared = TextToImage("demo")
    left_in = shared.FiboDownload(model="Fibo-1.5")
    shared.draw(steps=1)
    assert "not downloaded" in comfy.run(shared)[left_in]["text"][0] and comfy_hub.requests == []
    g = Graph()
    node = g.FiboDownload(model="Fibo-1.5")
    assert "ready" in comfy.run(g)[node]["text"][0]
    [vae] = comfy.base.parent.glob("extra[0-9]/elsewhere/Fibo-1.5/vae")  # the extra `fibo` folder comes first
    shutil.rmtree(vae)
    comfy.run(g)  # the node is not skipped
    comfy_hub.requests.clear()
    assert "ready" in comfy.run(shared)[left_in]["text"][0] and comfy_hub.requests == []
    g = TextToImage("Fibo-1.5")
    g.draw()
    assert "6 steps, CFG 1" in comfy.run(g)["1"]["text"][0]
