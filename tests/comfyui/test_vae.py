"""Stock VAE nodes, image-to-image and masks."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from fibo_model.demo.scenes import Figure, Scene, draw
from fibo_model.files.pixels import to_tensor
from support.server import Graph, RunFailed
from support.tiny import lively, psnr, relative_error, wan_names, wan_vae

SCENES = [Scene((Figure("star", "red", "center"),), "navy"), Scene((Figure("ring", "blue", "top-left"),), "white")]


@pytest.fixture
def g(comfy):
    """A graph with two pictures as `both`, and a mask for each as `masks`: the left half, then the right."""
    graph = Graph()
    loaded = []
    for i, scene in enumerate(SCENES):
        draw(scene).crop((0, 0, 256, 192)).save(comfy.path("input", f"scene{i}.png"))
        mask = np.zeros((192, 256, 3), np.uint8)
        mask[:, 128 * i : 128 * (i + 1)] = 255
        Image.fromarray(mask).save(comfy.path("input", f"mask{i}.png"))
        loaded.append([graph.LoadImage(image=f"{name}{i}.png")[0] for name in ("scene", "mask")])
    graph.both, masks = (graph.ImageBatch(image1=a, image2=b)[0] for a, b in zip(*loaded))
    graph.masks = graph.ImageToMask(image=masks, channel="red")[0]
    return graph


def saved(g, latent):
    return g.SaveLatent(samples=latent, filename_prefix="latents/test")


def pixels():
    return torch.stack([to_tensor(draw(scene).crop((0, 0, 256, 192))) for scene in SCENES])[:, :, None] * 2 - 1


def test_a_batch_is_encoded_and_decoded_as_images(comfy, g, oracle):
    vae = g.FiboVAELoader(vae_name="tiny/vae")[0]
    encoded = g.VAEEncode(pixels=g.both, vae=vae)[0]
    latent, shown = saved(g, encoded), g.show(encoded, vae)
    outputs, theirs = comfy.run(g), oracle.vae.encode(pixels()).latent_dist.mean
    assert relative_error(comfy.latent(outputs[latent]), theirs) < 1e-4
    decoded = oracle.vae.decode(theirs).sample[:, :, 0].movedim(1, -1) / 2 + 0.5
    assert min(psnr(*pair) for pair in zip(comfy.pictures(outputs[shown]), decoded, strict=True)) > 50


def test_tiles_leave_no_seams(comfy, g):
    vae, tiles = (
        g.FiboLoader(model="demo")[2],
        {"tile_size": 128, "overlap": 32, "temporal_size": 64, "temporal_overlap": 8},
    )
    whole = g.show(g.VAEEncode(pixels=g.both, vae=vae)[0], vae)
    encoded = g.VAEEncodeTiled(pixels=g.both, vae=vae, **tiles)[0]
    tiled = g.PreviewImage(images=g.VAEDecodeTiled(samples=encoded, vae=vae, **tiles)[0])
    outputs = comfy.run(g)
    assert 35 < min(psnr(*p) for p in zip(*(comfy.pictures(outputs[n]) for n in (whole, tiled)), strict=True)) < 100


def test_the_stock_loaders_wan_vae_and_ours_agree_at_full_size(comfy):
    tensors = {name: t.bfloat16() for name, t in lively(wan_vae(160, 256, 2), 0).state_dict().items()}
    save_file(wan_names(tensors, 2), path := comfy.path("models", "vae", "wan2.2_vae.safetensors"))
    del tensors
    g = Graph()
    loader = g.FiboLoader(model="tiny")
    text = g.FiboTextEncode(clip=loader[1], caption="a zebra")
    latent, nodes = g.sampler(loader[0], text[0], text[1], g.empty(48, 32)), []
    for vae in (g.VAELoader(vae_name=path.name)[0], g.FiboVAELoader(vae_name=path.name)[0]):
        encoded = g.VAEEncode(pixels=g.VAEDecode(samples=latent, vae=vae)[0], vae=vae)[0]
        nodes.append(g.show(g.sampler(loader[0], text[0], text[1], encoded, denoise=0.5), vae))
    outputs = comfy.run(g)
    stock, ours = (comfy.pictures(outputs[node])[0] for node in nodes)
    assert psnr(stock, ours) > 50
    assert np.asarray(ours).std() > 20
    path.unlink()


def test_image_to_image_follows_diffusers_schedule(comfy, g, oracle):
    from fibo_model.networks.vae import normalize
    from fibo_model.sampling.schedule import shift_for
    from support.oracle import velocity

    loader = g.FiboLoader(model="tiny")
    text = g.CLIPTextEncode(clip=loader[1], text="a zebra")[0]
    encoded = g.VAEEncode(pixels=g.both, vae=loader[2])[0]
    node = saved(g, g.sampler(loader[0], text, text, encoded, steps=2, cfg=1, denoise=0.5))

    oracle.scheduler.set_timesteps(sigmas=[1, 0.75, 0.5, 0.25], mu=shift_for(12 * 16))
    sigmas, states = oracle.scheduler.sigmas[2:], torch.stack(oracle.get_prompt_embeds(["a zebra"] * 2)[1], 2)
    noise = torch.randn(2, 48, 12, 16, generator=torch.Generator().manual_seed(7))
    x = torch.lerp(normalize(oracle.vae.encode(pixels()).latent_dist.mean[:, :, 0]), noise, sigmas[0])
    for sigma, following in zip(sigmas, sigmas[1:]):  # noqa: RUF007
        x = x + (following - sigma) * velocity(oracle.transformer, x, states, sigma.expand(2))
    assert relative_error(normalize(comfy.latent(comfy.run(g)[node])[:, :, 0]), x) < 1e-3


@pytest.mark.parametrize("sampler", ["KSampler", "SamplerCustom"])
def test_each_image_of_a_batch_keeps_what_its_own_mask_protects(comfy, g, sampler):
    loader = g.FiboLoader(model="tiny")
    text, encoded = g.FiboTextEncode(clip=loader[1], caption="a zebra"), g.VAEEncode(pixels=g.both, vae=loader[2])[0]
    masked = g.SetLatentNoiseMask(samples=encoded, mask=g.masks)[0]
    if sampler == "KSampler":
        sampled = g.sampler(loader[0], text[0], text[1], masked)
    else:
        sampled = g.SamplerCustom(
            model=loader[0], add_noise=True, noise_seed=1, cfg=1, positive=text[0], negative=text[1],
            sampler=g.KSamplerSelect(sampler_name="euler")[0], latent_image=masked,
            sigmas=g.BasicScheduler(model=loader[0], scheduler="simple", steps=2, denoise=1)[0],
        )[0]  # fmt: skip
    nodes, outputs = (saved(g, encoded), saved(g, sampled)), comfy.run(g)
    change = (comfy.latent(outputs[nodes[0]]) - comfy.latent(outputs[nodes[1]])).abs()
    assert max(change[0, ..., 8:].max(), change[1, ..., :8].max()) < 1e-4
    assert min(change[0, ..., :8].mean(), change[1, ..., 8:].mean()) > 0.1


def test_another_models_latent_is_refused(comfy):
    g = Graph()
    g.show(g.EmptyLatentImage(width=64, height=64, batch_size=1)[0], g.FiboLoader(model="tiny")[2])
    with pytest.raises(RunFailed, match="has 4 channels"):
        comfy.run(g)
