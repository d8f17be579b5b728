"""Smaller places where PyTorch would notice that there is no GPU."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torch.distributed.tensor.experimental import register_sharding
from torch.optim.optimizer import register_optimizer_step_post_hook

from podsim.torch_ranks.messages import Op
from podsim.torch_ranks.rank.dispatch import Intent
from podsim.torch_ranks.rank.host import at_caller, host
from podsim.torch_ranks.rank.queues import device


def muted(function: Callable[..., Any]) -> Callable[..., Any]:
    """DTensor learns an operator's shapes by running it on whole tensors, which no device does."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        was_muted, Intent.is_muted = Intent.is_muted, True
        try:
            return function(*args, **kwargs)
        finally:
            Intent.is_muted = was_muted

    return run


def attention_shardings(outputs: int) -> Callable[..., Any]:
    """As DTensor shards a GPU's fused attention: by batch, by head, or not at all."""

    def shardings(*args: Any, **kwargs: Any) -> list[tuple[list[Any], list[Any]]]:
        mask = kwargs.get("attn_mask")

        def choice(placement: Any) -> tuple[list[Any], list[Any]]:
            inputs = [placement if hasattr(each, "placements") else None for each in args]
            if mask is not None:
                is_shared = placement.is_shard() and (
                    mask.ndim < 4 or mask.shape[placement.dim] == 1
                )
                inputs.append(Replicate() if is_shared else placement)
            return [placement] * outputs, inputs

        return [choice(placement) for placement in (Replicate(), Shard(0), Shard(1))]

    return shardings


def compile_eagerly(model: Any = None, **_options: Any) -> Any:
    host.note(
        f"torch.compile{at_caller()} ran eagerly, so times and memory are those of unfused kernels"
    )
    if model is None:
        return compile_eagerly
    if isinstance(model, torch.nn.Module):
        return torch._dynamo.eval_frame.OptimizedModule(model, torch._dynamo.disable())
    return model


class Steps:
    """A fault's `at_step` counts the steps of the first optimizer, from 0."""

    def __init__(self) -> None:
        self._optimizer: int | None = None
        self._count = 0

    def __call__(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        self._optimizer = self._optimizer or id(optimizer)
        if id(optimizer) == self._optimizer:
            self._count += 1
            device.queue.append(Op("pause", "optimizer step", step=self._count))


def install() -> None:
    propagate = ShardingPropagator._propagate_tensor_meta_non_cached
    ShardingPropagator._propagate_tensor_meta_non_cached = muted(propagate)
    attention = "_scaled_dot_product_flash_attention_for_cpu"
    register_sharding(getattr(torch.ops.aten, attention).default)(attention_shardings(2))
    register_sharding(getattr(torch.ops.aten, f"{attention}_backward").default)(
        attention_shardings(3)
    )
    torch.compile = compile_eagerly
    register_optimizer_step_post_hook(Steps())
