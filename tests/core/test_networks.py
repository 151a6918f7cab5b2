"""Each network against diffusers' and transformers' own, in float32."""

import pytest
import torch
from safetensors.torch import save_file

from fibo_model.checkpoint.components import build, vae_weights
from fibo_model.checkpoint.files import read_stored
from fibo_model.networks.tiling import tiled
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.networks.vae import Vae, denormalize, normalize
from fibo_model.sampling.pipeline import Pipeline
from support.oracle import velocity
from support.tiny import relative_error, wan_names

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["more blocks than states", "fewer blocks than states"])
def pair(request, oracle, folder, shallow):
    theirs, path = (oracle, folder) if request.param.startswith("more") else shallow
    return Pipeline.load(path, device=CPU), theirs


def inputs(theirs, batch=1):
    states = torch.randn(batch, 9, theirs.text_encoder.config.num_hidden_layers + 1, 16)
    return torch.randn(batch, 48, 3, 5), states, torch.rand(batch)


def test_the_default_config_is_the_published_size():
    with torch.device("meta"):
        tensors = Transformer(TransformerConfig()).state_dict()
    assert (len(tensors), sum(t.numel() for t in tensors.values())) == (846, 8_285_836_848)


def test_transformer(pair):
    ours, theirs = pair
    given = inputs(theirs)
    assert relative_error(ours.transformer(*given), velocity(theirs.transformer, *given)) < 1e-4


def test_dropping_any_one_dimfusion_layer_fails(pair):
    ours, theirs = pair
    given = inputs(theirs)
    expected = velocity(theirs.transformer, *given)
    for projection in ours.transformer.caption_projection:
        with projection.register_forward_hook(lambda module, args, out: out * 0):
            assert relative_error(ours.transformer(*given), expected) > 1e-2


def test_a_batch_of_unequal_captions_equals_each_alone(pair):
    ours, theirs = pair
    (latent, states, sigmas), lengths = inputs(theirs, 3), [9, 1, 4]
    together = ours.transformer(latent, states, sigmas, lengths)
    for i, length in enumerate(lengths):
        alone = velocity(theirs.transformer, latent[i : i + 1], states[i : i + 1, :length], sigmas[i : i + 1])
        assert relative_error(together[i : i + 1], alone) < 1e-4


@pytest.mark.parametrize("text", ['{"a":"caf\\u00e9"}', ""])
def test_text_encoder(pair, text):
    ours, theirs = pair
    _, states, _ = theirs.get_prompt_embeds(text)
    assert relative_error(ours.encode_text(text), torch.stack(states, 2)[0]) < 1e-4


def test_vae(pair):
    ours, theirs = pair
    mean, std = (torch.tensor(theirs.vae.config[key])[:, None, None] for key in ("latents_mean", "latents_std"))
    pixels, latent = torch.rand(2, 3, 48, 80) * 2 - 1, torch.randn(2, 48, 3, 5)
    encoded = theirs.vae.encode(pixels[:, :, None]).latent_dist.mean[:, :, 0]
    assert relative_error(normalize(ours.vae.encode(pixels)), (encoded - mean) / std) < 1e-4
    decoded = theirs.vae.decode((latent * std + mean)[:, :, None]).sample[:, :, 0]
    assert relative_error(ours.vae.decode(denormalize(latent)).clamp(-1, 1), decoded) < 1e-4


def test_both_wan_spellings_and_our_own_give_the_same_weights(oracle, folder, tmp_path):
    config, expected = vae_weights(read_stored(folder / "vae"))
    save_file(wan_names(oracle.vae.state_dict(), 1), tmp_path / "wan.safetensors")
    save_file({k: t.contiguous() for k, t in build(Vae, config, expected).state_dict().items()}, tmp_path / "still.sft")
    for name in ("wan.safetensors", "still.sft"):
        torch.testing.assert_close(vae_weights(read_stored(tmp_path / name))[1], expected, rtol=0, atol=0)


@pytest.mark.parametrize(("tile", "overlap"), [((4, 4), 1), ((3, 50), 9), ((1, 1), 0), ((32, 32), 8)])
def test_tiles_reassemble_a_local_function(tile, overlap):
    x = torch.randn(2, 3, 18, 14)
    for run in (torch.nn.Upsample(scale_factor=2), torch.nn.AvgPool2d(2)):
        torch.testing.assert_close(tiled(run, x, 2, tile, overlap), run(x))


def test_sixteen_bit_compute_stays_near_float32(pair):
    ours, theirs = pair
    latent, states, _ = inputs(theirs)
    sigmas = torch.tensor([0.5])  # a timestep that every dtype holds exactly
    exact = ours.transformer(latent, states, sigmas)
    for dtype, bound in ((torch.bfloat16, 5e-2), (torch.float16, 1e-2)):
        result = ours.transformer(latent.to(dtype), states.to(dtype), sigmas)
        assert result.dtype == dtype
        assert relative_error(result, exact) < bound
