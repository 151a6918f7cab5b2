"""Run by test_memory.py, in a process that has ComfyUI imported."""

import pytest
import torch
import torch.nn.functional as F

from fibo_model.checkpoint.convert import convert
from fibo_model.networks.host import TORCH
from fibo_model.networks.transformer import TransformerConfig, rope
from support.inside import encode, enter, ksampler
from support.tiny import random_lora, relative_error

native = enter("--cpu")


@pytest.fixture(autouse=True)
def as_in_a_node():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def files(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("converted")
    return {kind: next(convert(folder, "tiny", out, kind)) for kind in (None, "int8", "fp8")}


@pytest.fixture
def states(folder):
    clip = native("clip").load_clip(folder / "text_encoder")
    return encode(clip, "a red chair"), encode(clip, "")


def with_lora(model, oracle, strength=1.0):
    import comfy.sd

    return comfy.sd.load_lora_for_models(model, None, random_lora(oracle.transformer), strength, 0)[0]


@pytest.mark.parametrize("kind", [None, "int8"])
def test_a_full_load_leaves_modulation_and_text_projections_behind(files, oracle, kind):
    model = with_lora(native("model").load_model(files[kind]), oracle)
    model.patch_weight_to_device = lambda *_, **__: None  # the stand-in for a GPU holds no values
    model.patch_model(torch.device("meta"))
    behind = {name for name, p in model.model.named_parameters() if not p.is_meta}
    assert behind == {name for name, _ in model.model.named_parameters() if ".linear." in name} != set()
    assert model.loaded_size() == model.model_size()


@pytest.mark.parametrize(("kind", "bound"), [(None, 1e-5), ("int8", 0.1)])
def test_offloading_gives_the_same_image(files, oracle, states, kind, bound):
    """A resident 8-bit layer is rounded again after a LoRA is added; an offloaded one isn't."""
    offloads = []

    def offload(executor, guider, *rest, **more):
        offloads.append(guider.model_patcher.partially_unload(torch.device("cpu"), 1e32))
        return executor(guider, *rest, **more)

    plain = native("model").load_model(files[kind])
    for model, limit in ((plain, 1e-5), (with_lora(plain, oracle), bound)):
        whole, offloaded = ksampler(model, *states), model.clone()
        offloaded.add_wrapper("sampler_sample", offload)
        assert relative_error(ksampler(offloaded, *states), whole) < limit
    assert min(offloads) == pytest.approx(plain.model_size(), rel=0.01)


def test_int8_weights_leave_bfloat16_activations_whole(folder, tmp_path, monkeypatch):
    for module in ("clip", "model"):
        monkeypatch.setattr(native(module), "compute_dtype", lambda *_: torch.bfloat16)
    monkeypatch.setattr("comfy.model_management.unet_dtype", lambda *_: torch.bfloat16)
    transformer, encoder, _ = convert(folder, "tiny", tmp_path, "int8")
    for layer in (
        native("model").load_model(transformer).model.diffusion_model.blocks[0].attn.to_q,
        native("clip").load_clip(encoder).cond_stage_model.model.layers[0].mlp.up_proj,
    ):
        x = torch.randn(1, 40, layer.in_features).bfloat16()
        assert torch.equal(layer(x), native("host").product(F.linear, x, layer.weight.dequantize(), layer.bias))


def test_modulation_is_computed_once_for_a_model_and_schedule(files, oracle, states):
    model, passes = native("model").load_model(files[None]), []
    model.model.diffusion_model.norm_out.register_forward_hook(lambda *_: passes.append(1))
    first = ksampler(model, *states)
    ksampler(model, states[0][:, :3], states[1], seed=1)
    assert len(passes) == 1
    assert relative_error(ksampler(with_lora(model, oracle), *states), first) > 0.1
    ksampler(model, *states, steps=5, sampler="dpm_2")
    assert torch.equal(ksampler(model, *states), first)


def test_the_compile_node_compiles_each_kind_of_block_once(files, states):
    from comfy_extras.nodes_torch_compile import TorchCompileModel

    graphs = []

    @torch._dynamo.register_backend
    def counting(graph, _inputs, **_):
        graphs.append(graph)
        return graph.forward

    model = native("model").load_model(files[None])
    compiled = TorchCompileModel.execute(model, "counting")[0]
    ksampler(compiled, *states)
    assert len(graphs) == 4  # dual and single, for a caption and for the empty negative's one token
    for length, size in ((7, 64), (5, 96), (2, 48)):
        given = states[0][:, :length], states[1], size
        assert relative_error(ksampler(compiled, *given), ksampler(model, *given)) < 1e-5
    assert len(graphs) == 4


def test_cores_fused_norm_and_rope_is_ours():
    import comfy.ops

    norm, x = comfy.ops.manual_cast.RMSNorm(128, eps=1e-6), torch.randn(2, 15, 3, 128)
    norm.weight.copy_(torch.rand(128) + 0.5)
    rotations = rope(TransformerConfig(), 5, ((0, 3, 4),), torch.device("cpu"))[2:]
    fused = native("host").fused_norm_and_rotate(norm, x, rotations)
    assert relative_error(fused, TORCH.norm_and_rotate(norm, x, rotations)) < 1e-6 < relative_error(fused, norm(x))


@pytest.mark.parametrize("wanted", [torch.float16, torch.bfloat16, torch.float32])
def test_a_card_without_bfloat16_computes_in_float32(wanted):
    assert native("weights").compute_dtype(torch.device("meta"), wanted) == torch.float32
