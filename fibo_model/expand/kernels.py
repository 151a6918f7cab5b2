"""Linear layers for decoding on a CPU, where a pass has few rows and the time goes into reading the weights."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..networks.host import Host, Linear, product

FEW = 3  # rows
BLOCK = 1024  # of a weight's rows, widened at a time so that they stay in the processor's cache


def cpu_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = x.reshape(-1, x.shape[-1]).float().contiguous()
    if weight.dtype == torch.float32:
        y = product(F.linear, rows, weight, None)
    elif len(rows) <= FEW and weight.dtype == torch.bfloat16:
        y = F.linear(rows.bfloat16(), weight).float()
    else:
        y = torch.cat([product(F.linear, rows, block, None) for block in weight.split(BLOCK)], -1)
    return (y if bias is None else y + bias).to(x.dtype).reshape(*x.shape[:-1], -1)


class CpuLinear(Linear):
    def forward(self, x: Tensor) -> Tensor:
        return cpu_product(x, self.weight, self.bias)


class CpuHost(Host):
    Linear = CpuLinear

    def unembed(self, embedding: Any, x: Tensor) -> Tensor:
        return cpu_product(x, embedding.weight, None)
