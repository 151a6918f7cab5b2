"""Several processes on one run. `accelerate launch` starts them; with one process, all of this does nothing."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..networks.host import Linear
from ..networks.transformer import Projection, Transformer


def rank_and_world_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def barrier() -> None:
    if rank_and_world_size()[1] > 1:
        dist.barrier()


def all_reduce_sum(value: Tensor) -> Tensor:
    if rank_and_world_size()[1] > 1:
        dist.all_reduce(value)
    return value


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "full_tensor")


def average_gradients(parameters: list[nn.Parameter]) -> None:
    """For those that FSDP doesn't look after."""
    gradients = [p.grad for p in parameters if p.grad is not None and not is_sharded(p)]
    if gradients and rank_and_world_size()[1] > 1:
        mean = all_reduce_sum(torch.cat([gradient.flatten() for gradient in gradients])) / rank_and_world_size()[1]
        for gradient, part in zip(gradients, mean.split([gradient.numel() for gradient in gradients])):
            gradient.copy_(part.view_as(gradient))


def shard(network: Transformer, projector: nn.Module | None, device: torch.device, dtype: torch.dtype) -> None:
    """FSDP, by block. Modulation runs before the blocks do, so it is sharded apart from them."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(device.type, (rank_and_world_size()[1],))
    policy = MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    projections = [module for module in network.modules() if isinstance(module, Projection)]
    ends = [module for module in (*network.children(), *network.time_embed.modules()) if isinstance(module, Linear)]
    for unit in (*projections, *ends, *network.blocks, network):
        fully_shard(unit, mesh=mesh, mp_policy=policy, reshard_after_forward=True)
    if projector is not None:  # REPA's, so that all gradients are of one kind
        fully_shard(projector, mesh=mesh)


def full_tensor(tensor: Any) -> Tensor:
    """A tensor gathered from its shards. Every process must ask."""
    return (tensor.full_tensor() if is_sharded(tensor) else tensor).detach()


def placed_like(tensor: Tensor, model: Any) -> Tensor:
    if not is_sharded(model):
        return tensor.to(model.device, copy=True)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor.to(model.device, copy=True), model.device_mesh, model.placements)
