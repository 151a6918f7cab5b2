"""Run by test_memory.py, in a process that has ComfyUI imported."""

from importlib import import_module

import pytest
import torch
import torch.nn.functional as F

from fibo_model.caption.hold import Stroke
from fibo_model.checkpoint.convert import convert
from fibo_model.expand.local.trained import write_card, write_pairs
from fibo_model.networks.host import TORCH
from fibo_model.networks.transformer import TransformerConfig, rope
from fibo_model.regions.redraw import Redraw, Wishes
from fibo_model.regions.scope import Scope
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
    for module in ("clip", "weights"):
        monkeypatch.setattr(native(module), "compute_dtype", lambda *_: torch.bfloat16)
    monkeypatch.setattr("comfy.model_management.unet_dtype", lambda *_: torch.bfloat16)
    transformer, encoder, _ = convert(folder, "tiny", tmp_path, "int8")
    for layer in (
        native("model").load_model(transformer).model.diffusion_model.blocks[0].attn.to_q,
        native("clip").load_clip(encoder).cond_stage_model.model.layers[0].mlp.up_proj,
    ):
        x = torch.randn(1, 40, layer.in_features).bfloat16()
        bias = None if layer.bias is None else layer.bias.to(x)
        assert torch.equal(layer(x), native("host").product(F.linear, x, layer.weight.dequantize(), bias))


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
    fused = native("internals").fused_rope_kernel()(x, rotations[None], norm.weight, norm.eps)
    assert relative_error(fused, TORCH.norm_and_rotate(norm, x, rotations)) < 1e-6 < relative_error(fused, norm(x))


@pytest.mark.parametrize("side", [512, 1024, 1536, 2048, 3072])
@pytest.mark.parametrize(
    ("start", "end", "steps"), [(0, 0.5, range(25)), (0.5, 1, range(25, 50)), (0.1, 0.25, range(5, 13))]
)
def test_percent_ranges_cover_the_same_steps_at_any_size(files, states, side, start, end, steps):
    from comfy_extras.nodes_custom_sampler import CFGOverride

    model, scales = CFGOverride.execute(native("model").load_model(files[None]), 2.0, start, end)[0], []
    model.set_model_unet_function_wrapper(lambda _run, arguments: arguments["input"])
    model.set_model_sampler_pre_cfg_function(lambda step: scales.append(step["cond_scale"]) or step["conds_out"])
    ksampler(model, *states, size=side, steps=50)
    assert [step for step, scale in enumerate(scales) if scale == 2] == [*steps]


def test_nag_makes_one_pass_a_step(files, states):
    from comfy_extras.nodes_nag import NAGuidance

    model, passes = NAGuidance.execute(native("model").load_model(files[None]), 5, 0.5, 1.5)[0], []
    model.model.diffusion_model.x_embedder.register_forward_hook(lambda *_: passes.append(1))
    ksampler(model, *states, steps=3, cfg=1)
    assert len(passes) == 3


def test_a_batchs_masks_are_those_that_the_sampler_was_given(files, states):
    import comfy.samplers

    guider = comfy.samplers.CFGGuider(native("model").load_model(files[None]))
    guider.set_conds(*([[each, {}]] for each in states))
    original, noise = torch.randn(2, 3, 48, 1, 4, 4)
    arguments = noise, original, comfy.samplers.sampler_object("euler"), torch.tensor([1.0, 0.0])
    noise_mask = torch.ones(3, 1, 4, 4)  # of this name, but not what is given

    def masks():
        return torch.eye(4)[:3, None, :, None].expand(3, 1, 4, 4)

    def node(area):
        return guider.sample(*arguments, area)

    kept = (node(masks()) - original).abs().amax(1) < 1e-5
    assert torch.equal(kept, masks() == 0) and noise_mask.all()
    with pytest.raises(Exception, match="can't tell what this sampler node was given"):
        guider.sample(*arguments, masks())


def test_a_file_is_writable_unless_the_patcher_is_dynamic(folder, monkeypatch):
    monkeypatch.setattr("comfy.memory_management.aimdo_enabled", True)
    monkeypatch.setattr("comfy.utils.load_safetensors", lambda _: pytest.fail("its mapping is read-only"))
    patchers = (
        native("model").load_model(folder / "transformer"),
        native("clip").load_clip(folder / "text_encoder").patcher,
    )
    for patcher in patchers:
        assert not next(patcher.model.parameters()).zero_().any()


def test_weights_are_not_copied_for_float16():
    tensors = {"a.weight": torch.ones(2, 2, dtype=torch.bfloat16)}
    dtype, kept = native("weights").in_storage_dtype(tensors, torch.float16)
    assert dtype == torch.bfloat16 and kept["a.weight"] is tensors["a.weight"]


def test_fast_disk_reaches_the_patchers_of_a_comfyui_that_has_it(folder, monkeypatch):
    monkeypatch.setattr("comfy.model_patcher.ModelPatcher.fast_disk", False, raising=False)
    monkeypatch.setattr("comfy.cli_args.args.fast_disk", True)
    clip, vae = native("clip").load_clip(folder / "text_encoder"), native("vae").load_vae(folder / "vae")
    assert (
        native("model").load_model(folder / "transformer").fast_disk
        and clip.patcher.fast_disk
        and vae.patcher.fast_disk
    )


def test_this_comfyui_has_every_part_that_we_use():
    assert native("internals").check_features() == []


def test_redraw_serves_another_family_of_model(folder):
    """A random Flux and a random TAESD, as core builds and loads them."""
    import comfy.ldm.flux.model
    import comfy.ops
    import comfy.sd
    import comfy.taesd.taesd

    def random_weights(network):
        torch.manual_seed(0)
        return {
            name: 0.1 * torch.randn(tensor.shape) + (tensor.ndim < 2) * 0.3
            for name, tensor in network.state_dict().items()
        }

    clip = native("clip").load_clip(folder / "text_encoder")
    shape = {"in_channels": 16, "out_channels": 16, "patch_size": 2, "hidden_size": 128, "num_heads": 1, "mlp_ratio": 4}
    shape |= {"depth": 1, "depth_single_blocks": 1, "axes_dim": [16, 56, 56], "theta": 10000, "qkv_bias": True}
    shape |= {"vec_in_dim": None, "context_in_dim": encode(clip, "").shape[-1], "guidance_embed": False}
    flux = comfy.ldm.flux.model.Flux(**shape, txt_ids_dims=[], operations=comfy.ops.disable_weight_init)
    model = comfy.sd.load_diffusion_model_state_dict(random_weights(flux))
    vae = comfy.sd.VAE(
        {name: 0.3 * each for name, each in random_weights(comfy.taesd.taesd.TAESD(latent_channels=16)).items()}
    )
    painter = native("painter").ComfyPainter.of(model, clip, vae, size=96, steps=2, cfg=2)
    picture, (before, after) = torch.rand(3, 90, 101), ({"objects": [{"description": each}]} for each in ("a", "b c d"))

    result = Redraw(
        painter, picture, Scope.of(before, after), Wishes(strokes=[Stroke(points=[(0, 0)], radius=0.4, erase=True)])
    ).run()
    changed = (result.picture != picture).any(0)
    assert type(model.model).__name__.startswith("Flux") and painter.cell == 8
    assert changed.any() and not changed[result.region.mask == 0].any() and result.picture.isfinite().all()
    with pytest.raises(Exception, match="Turn fast off"):
        native("painter").ComfyPainter.of(model, clip, vae, fast=True)


@pytest.mark.parametrize("kind", ["int8", "fp8"])
def test_training_leaves_an_8_bit_file_and_its_lora_packed(files, folder, oracle, kind):
    model = with_lora(native("model").load_model(files[kind]), oracle)
    parts = native("clip").load_clip(folder / "text_encoder"), native("vae").load_vae(folder / "vae")
    latent, states = torch.randn(1, 48, 2, 2).numpy(), torch.randn(1, 4, 3, 16).numpy()
    with torch.inference_mode(False):
        pipeline = native("pipeline").plain_pipeline(model, *parts)
        inputs = torch.tensor(latent), torch.tensor(states), torch.ones(1)
        trainer = import_module("..training.trainer", type(pipeline).__module__.rpartition(".")[0])
        network = trainer.Trainer(pipeline, trainer.TrainConfig(rank=2)).network
        (ours := network(*inputs)).sum().backward()
    stored, layer = model.model.diffusion_model.blocks[0].attn.to_q.weight, network.blocks[0].attn.to_q
    assert layer.base.weight.data_ptr() == stored._qdata.data_ptr() and layer.up.grad.any()
    plain = native("pipeline").plain_pipeline(with_lora(native("model").load_model(files[None]), oracle), *parts)
    assert relative_error(ours.detach(), plain.transformer(*inputs)) < 0.1


def test_a_writers_lora_acts_only_while_fibos_encoder_writes(folder, tmp_path):
    clip, writers = native("clip").load_clip(folder / "text_encoder"), native("writers")
    before, states = encode(clip, "a chair"), []
    layer = clip.cond_stage_model.model.layers[0].mlp.down_proj
    pair = torch.ones(1, layer.in_features), torch.ones(layer.out_features, 1)
    write_pairs(tmp_path, {"model.layers.0.mlp.down_proj": pair}, "tiny")
    write_card(tmp_path, messages="FIBO-vlm", base="tiny")

    def look(module, _inputs, output):
        if type(module).__name__.endswith("MLP"):
            states.append(output)
            raise InterruptedError

    request = import_module(writers.Request.__module__).Request("generate", "x")
    for writer in (writers.load_writer(tmp_path, "general", clip), writers.as_writer(clip)):
        with torch.nn.modules.module.register_module_forward_hook(look), pytest.raises(InterruptedError):
            writer.write(request, lambda _: None)
    assert not torch.allclose(*states) and torch.equal(encode(clip, "a chair"), before)
