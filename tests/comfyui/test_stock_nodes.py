"""The manual's table of stock nodes: each works as on core's own models, or is refused by name."""

import copy

import pytest

from support.graphs import WIRE, TextToImage
from support.oracle import guide_attention
from support.server import RunFailed
from support.tiny import psnr, reference


def latents(comfy, g, *links):
    nodes = [g.SaveLatent(samples=link, filename_prefix="stock") for link in links]
    outputs = comfy.run(g)
    return [comfy.latent(outputs[node]) for node in nodes]


def column_mask(g, x, width):
    canvas, strip = (g.SolidMask(value=value, width=side, height=128)[0] for value, side in ((0, 256), (1, width)))
    return g.MaskComposite(destination=canvas, source=strip, x=x, y=0, operation="add")[0]


AREAS = {
    "pixels": lambda g, c: g.ConditioningSetArea(conditioning=c, x=64, width=64, y=0, height=128, strength=1),
    "percent": lambda g, c: g.ConditioningSetAreaPercentage(
        conditioning=c, x=0.25, width=0.25, y=0, height=1, strength=1
    ),
    "mask": lambda g, c: g.ConditioningSetMask(
        conditioning=c, mask=column_mask(g, 64, 64), strength=1, set_cond_area="default"
    ),
    "mask bounds": lambda g, c: g.ConditioningSetMask(
        conditioning=c, mask=column_mask(g, 64, 64), strength=1, set_cond_area="mask bounds"
    ),
}


@pytest.mark.parametrize("form", AREAS)
def test_an_area_acts_where_it_says(comfy, form):
    g = TextToImage()
    area = AREAS[form](g, g.FiboTextEncode(clip=g.clip, caption="something else")[0])[0]
    both = g.ConditioningCombine(conditioning_1=g.text[0], conditioning_2=area)[0]
    links = (g.sampler(g.model, each, g.text[1], g.empty(256, 128), steps=1, cfg=1) for each in (g.text[0], both))
    plain, changed = latents(comfy, g, *links)
    differs = (plain - changed).abs().amax((0, 1, 2)) > 1e-4
    assert differs[:, 4:8].all() and differs.sum() == 4 * 8


def test_an_area_outside_the_image_is_named(comfy):
    g = TextToImage()
    g.draw(positive=AREAS["pixels"](g, g.text[0])[0])
    with pytest.raises(RunFailed, match="outside the 64x64 image"):
        comfy.run(g)


@pytest.mark.parametrize("name", ["NAG", "NAG with CFG"])
def test_normalized_attention_guidance(comfy, oracle, name):
    settings, cfg = {"nag_scale": 4, "nag_alpha": 0.8, "nag_tau": 2}, 3 if "CFG" in name else 1
    guided = copy.deepcopy(oracle)
    guide_attention(guided, "blurry", **settings)
    expected = reference(guided, WIRE, negative="blurry", cfg=cfg)[0]
    g = TextToImage(negative="blurry")
    node = g.draw(g.NAGuidance(model=g.model, **settings)[0], latent=g.empty(batch=2), cfg=cfg)
    assert psnr(comfy.images(g, node)[0], expected) > 50
    assert psnr(reference(oracle, WIRE, negative="blurry", cfg=cfg)[0], expected) < 40


@pytest.mark.parametrize(
    ("node", "settings", "message"),
    [
        ("PerturbedAttentionGuidance", {"scale": 3}, "Perturbed Attention Guidance"),
        ("SelfAttentionGuidance", {"scale": 0.5, "blur_sigma": 2}, "Self-Attention Guidance"),
        ("TomePatchModel", {"ratio": 0.3}, "ToMe"),
        ("HyperTile", {"tile_size": 256, "swap_size": 2, "max_depth": 0, "scale_depth": False}, "HyperTile"),
        ("ScaleROPE", {f"{kind}_{axis}": 2 for kind in ("scale", "shift") for axis in "xyt"}, "ScaleROPE"),
    ],
)
def test_a_patch_that_cannot_apply_is_refused(comfy, node, settings, message):
    g = TextToImage()
    g.draw(getattr(g, node)(model=g.model, **settings)[0])
    with pytest.raises(RunFailed, match=f"can't apply the patch .*{message}"):
        comfy.run(g)


def test_latent_upscale_doubles_our_sizes(comfy):
    g = TextToImage()
    scaled = g.LatentUpscale(samples=g.empty(), upscale_method="bilinear", width=128, height=64, crop="disabled")[0]
    by_factor = g.LatentUpscaleBy(samples=g.empty(), upscale_method="bilinear", scale_by=2)[0]
    assert [tuple(16 * side for side in x.shape[-2:]) for x in latents(comfy, g, scaled, by_factor)] == [
        (128, 256),
        (128, 128),
    ]
