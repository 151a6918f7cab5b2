"""The faster paths give what the plain ones do, and none needs what a device may lack."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fibo_model.checkpoint.convert import quantizable_layers
from fibo_model.checkpoint.quantized import eight_bits, quantized_layers
from fibo_model.errors import FiboError
from fibo_model.networks import cpu
from fibo_model.networks.compiling import CompiledBlocks
from fibo_model.networks.transformer import Transformer, TransformerConfig
from fibo_model.sampling.pipeline import Pipeline, Sampling
from support.tiny import CAPTION, psnr, relative_error

SMALL = Sampling(64, 48, 2, 3.0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 4e-3)])
def test_cpu_attention_with_sharp_scores(dtype, bound):
    torch.manual_seed(0)
    q, k, v = (3 * torch.randn(2, n, 3, 32, dtype=dtype).transpose(1, 2) for n in (300, 517, 517))
    exact = F.scaled_dot_product_attention(q.float(), k.float(), v.float()).transpose(1, 2)
    assert relative_error(cpu.attention(q, k, v), exact) < bound


def test_without_a_compiler_blocks_run_as_they_are(folder, monkeypatch, caplog):
    def missing(*_):
        raise RuntimeError("no compiler was found")

    pipeline = Pipeline.load(folder)
    expected, pipeline.compile = pipeline.generate(CAPTION, SMALL), True
    monkeypatch.setattr("fibo_model.sampling.pipeline.compiled_blocks", lambda: CompiledBlocks(missing))
    assert psnr(pipeline.generate(CAPTION, SMALL), expected) > 100
    assert caplog.text.count("runs uncompiled") == 1


def test_no_float64_reaches_the_device(folder):
    """MPS has none."""
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if (
                func is torch.ops.aten._to_copy.default
                and args[0].is_meta
                and kwargs.get("device") == torch.device("cpu")
            ):
                return torch.zeros_like(args[0], device="cpu")
            result = func(*args, **kwargs or {})
            seen.update(t.dtype for t in tree_leaves(result) if torch.is_tensor(t) and t.is_meta)
            return result

    pipeline = Pipeline.load(folder, torch.bfloat16, torch.device("meta"))
    pipeline.transformer.to("meta")
    pipeline.encode_text = lambda _: torch.zeros(5, 3, 16, dtype=torch.bfloat16, device="meta")
    with Watch():
        pipeline.generate(CAPTION, SMALL)
    assert torch.bfloat16 in seen and not seen & {torch.float64, torch.complex128}


def test_an_overflow_is_an_error_and_not_a_black_image(folder):
    pipeline = Pipeline.load(folder, torch.float16, torch.device("cpu"))
    pipeline.transformer.context_embedder.weight = torch.nn.Parameter(
        pipeline.transformer.context_embedder.weight * 1e6
    )
    with pytest.raises(FiboError, match="overflowed float16"):
        pipeline.generate(CAPTION, SMALL)


@settings(max_examples=40)
@given(st.integers(0, 999), st.floats(-8, 4), st.sampled_from([(torch.int8, 0.02), (torch.float8_e4m3fn, 0.04)]))
def test_eight_bits_are_near_at_any_magnitude(seed, exponent, kind):
    weight = torch.randn(9, 64, generator=torch.Generator().manual_seed(seed)) * 10**exponent
    weight[0] = 0
    values, scale = eight_bits(weight, kind[0])
    assert relative_error(values.float() * scale, weight) < kind[1]


def test_what_stays_on_the_gpu_at_full_size():
    with torch.device("meta"):
        network = Transformer(TransformerConfig())
    resident = sum(p.numel() for p in network.step_parameters())
    quantized = sum(network.get_submodule(name).weight.numel() for name in quantizable_layers(network.state_dict()))
    assert 2 * resident < 13e9 and 2 * resident - quantized < 7e9
    assert not set(quantizable_layers(network.state_dict())) & {*network.per_run_layers(), "proj_out", "x_embedder"}


def test_convert_quantizes_blocks_and_leaves_the_rest(fibo, folder, oracle, tmp_path):
    files = [*map(load_file, fibo("convert", folder, "--quantize", "fp8", "--out", tmp_path).out.splitlines())]
    assert [len(quantized_layers(tensors)) for tensors in files] == [2 * 12 + 3 * 5, 2 * 7, 0]
    for name, weight in oracle.transformer.state_dict().items():
        assert f"{name}_scale" in files[0] or torch.equal(files[0][name], weight)
    assert "needs --quantize" in fibo("convert", folder, "--activations", "--out", tmp_path).err


def test_a_torch_without_the_private_kernels_gives_the_same_image(folder, monkeypatch):
    pipeline = Pipeline.load(folder)
    monkeypatch.setattr(cpu, "MIN_WORK", 0)
    monkeypatch.setattr(cpu, "_processor", replace(cpu.processor(), has_avx512=True))
    expected = pipeline.generate(CAPTION, SMALL)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(cpu, "_processor", None)
    assert psnr(pipeline.generate(CAPTION, SMALL), expected) > 60
    assert cpu.processor() == cpu.Processor()
