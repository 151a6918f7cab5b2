"""Large products on a CPU, through oneDNN.

PyTorch sends float32 products, and those inside its attention, to MKL, which runs at half speed on AMD's processors.
"""

import torch
from torch import Tensor

LEAST_WORK = 2**27  # multiplications, below which oneDNN's set-up costs more than it saves
FEW_ROWS = 64  # with fewer, the time goes into reading the weights
ROWS = 256  # tokens at a time, so that what is computed from them stays in the processor's cache


def _native() -> set[torch.dtype]:
    if not torch.backends.mkldnn.is_available():
        return set()
    ops = torch.ops.mkldnn
    has = {torch.bfloat16: ops._is_mkldnn_bf16_supported(), torch.float16: ops._is_mkldnn_fp16_supported()}
    return {torch.float32, *filter(has.get, has)}


NATIVE = _native()  # the dtypes that this processor has instructions for
# Arm and Intel's matrix unit have fast kernels in PyTorch itself.
_PAYS = bool(NATIVE) and torch.backends.mkl.is_available() and not getattr(torch.cpu, "_is_amx_tile_supported", bool)()


def suits(x: Tensor, work: int) -> bool:
    """The kernels here have no gradients. Compiled code serves every size, so it must not ask about `work`."""
    usable = _PAYS and x.device.type == "cpu" and not torch.is_grad_enabled()
    return usable and (torch.compiler.is_compiling() or work >= LEAST_WORK)


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), ROWS)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@torch.library.custom_op("fibo::cpu_attention", mutates_args=())
def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """[B, heads, N, d] three times -> [B, N, heads, d]. The scores are float32, as in a flash kernel."""
    result, dtype = _result(q, k, v), v.dtype if v.dtype in NATIVE else torch.float32
    for image in range(len(q)):
        for head in range(q.shape[1]):
            keys, values = _packed(k[image, head].float()), _packed(v[image, head].T.to(dtype))
            queries = q[image, head].float() * q.shape[-1] ** -0.5
            for rows, out in zip(queries.split(ROWS), result[image, :, head].split(ROWS)):
                out.copy_(linear(linear(rows, keys).softmax(-1).to(dtype), values))
    return result


def _result(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return q.new_empty(q.transpose(1, 2).shape)


attention.register_fake(_result)
