"""Faster kernels for x86 processors. They use PyTorch's private oneDNN calls, which are probed on first use.

PyTorch sends float32 products, and those inside its attention, to MKL, which runs at half speed on AMD's AVX-512 cores.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

MIN_WORK = 2**27  # multiplications, below which oneDNN's set-up costs more than it saves
MIN_ROWS = 64  # with fewer, the time goes into reading the weights
CHUNK_ROWS = 256  # tokens at a time, so that what is computed from them stays in the processor's cache
MAX_BFLOAT16_ROWS = 3  # up to which emulated bfloat16 is faster than converting the weight
WEIGHT_ROWS = 1024  # converted to float32 at a time, so that they stay in the cache


@dataclass(frozen=True)
class Processor:
    native_dtypes: tuple[torch.dtype, ...] = (torch.float32,)  # those that it has instructions for
    onednn_is_faster: bool = False
    has_avx512: bool = False  # without it, oneDNN is faster only for a few rows


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), CHUNK_ROWS)


def _probe() -> Processor:
    """A PyTorch that lacks these calls, or has changed them, gets its ordinary kernels."""
    try:
        ops, one = torch.ops.mkldnn, torch.ones(1, 1, device="cpu", dtype=torch.float32)
        has = {torch.bfloat16: ops._is_mkldnn_bf16_supported(), torch.float16: ops._is_mkldnn_fp16_supported()}
        _onednn_linear(one, _packed(one))
    except (AttributeError, RuntimeError):
        return Processor()
    # Arm, which has no MKL, and Intel's matrix unit have fast kernels in PyTorch itself.
    has_matrix_unit = getattr(torch.cpu, "_is_amx_tile_supported", lambda: False)()
    return Processor(
        native_dtypes=(torch.float32, *(dtype for dtype, supported in has.items() if supported)),
        onednn_is_faster=torch.backends.mkl.is_available() and not has_matrix_unit,
        has_avx512=torch.backends.cpu.get_cpu_capability() == "AVX512",
    )


_processor: Processor | None = None  # not functools.cache, which torch.compile would look through


def processor() -> Processor:
    global _processor
    if _processor is None:
        _processor = _probe()
    return _processor


def use_onednn(x: Tensor, work: int, few_rows: bool = False) -> bool:
    """The kernels here have no gradients. Compiled code serves every size, so it must not ask about `work`."""
    if x.device.type != "cpu" or torch.is_grad_enabled() or not processor().onednn_is_faster:
        return False
    return (few_rows or processor().has_avx512) and (torch.compiler.is_compiling() or work >= MIN_WORK)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear, by the faster kernel."""
    if not torch.compiler.is_compiling():
        rows = x.numel() // x.shape[-1]
        if use_onednn(x, max(rows, MIN_ROWS) * weight.numel(), few_rows=rows <= MIN_ROWS):
            return _onednn_linear(x, weight, bias)
    return F.linear(x, weight, bias)


def decoding_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For a language model's passes of a few tokens, where the time goes into reading the weights."""
    if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):  # it is being trained
        return F.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1]).float().contiguous()
    if weight.dtype == torch.float32:
        y = linear(rows, weight)
    elif len(rows) <= MAX_BFLOAT16_ROWS and weight.dtype == torch.bfloat16:
        y = F.linear(rows.bfloat16(), weight).float()
    else:
        y = torch.cat([linear(rows, part.float()) for part in weight.split(WEIGHT_ROWS)], -1)
    return (y if bias is None else y + bias).to(x.dtype).reshape(*x.shape[:-1], -1)


def _empty_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return q.new_empty(q.transpose(1, 2).shape)


@torch.library.custom_op("fibo::cpu_attention", mutates_args=())
def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """[B, heads, N, d] three times -> [B, N, heads, d]. The scores are float32, as in a flash kernel."""
    result = _empty_attention(q, k, v)
    dtype = v.dtype if v.dtype in processor().native_dtypes else torch.float32
    for image in range(len(q)):
        for head in range(q.shape[1]):
            keys, values = _packed(k[image, head].float()), _packed(v[image, head].T.to(dtype))
            queries = q[image, head].float() * q.shape[-1] ** -0.5
            for rows, out in zip(queries.split(CHUNK_ROWS), result[image, :, head].split(CHUNK_ROWS)):
                weights = _onednn_linear(rows, keys).softmax(-1)
                out.copy_(_onednn_linear(weights.to(dtype), values))
    return result


attention.register_fake(_empty_attention)
