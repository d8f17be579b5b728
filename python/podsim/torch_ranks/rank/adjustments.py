"""Smaller places where PyTorch would notice that there is no GPU."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.overrides import _pop_mode_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from podsim.torch_ranks.messages import Op
from podsim.torch_ranks.rank.host import at_caller, host
from podsim.torch_ranks.rank.intent import call_muted
from podsim.torch_ranks.rank.queues import device


def muted(function: Callable[..., Any]) -> Callable[..., Any]:
    """DTensor learns an operator's shapes by running it on whole tensors, which no device does."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return call_muted(function, *args, **kwargs)

    return run


def on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """For tracing, which runs no kernel and has modes of its own."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with _disable_current_modes(), _pop_mode_temporarily():
            return call_muted(function, *args, **kwargs)

    return run


def without_gpu(initialize: Callable[..., None]) -> Callable[..., None]:
    """For the profilers."""

    def run(profiler: Any, *args: Any, **kwargs: Any) -> None:
        initialize(profiler, *args, **kwargs)
        profiler.use_device = None
        for name in ("activities", "kineto_activities"):
            setattr(profiler, name, {torch.profiler.ProfilerActivity.CPU})
        host.note("PyTorch's profiler timed the real CPU. --trace gives the GPUs' timeline")

    return run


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
    torch.export.export = on_cpu(torch.export.export)
    for profiler in (torch.profiler.profiler._KinetoProfile, torch.autograd.profiler.profile):
        profiler.__init__ = without_gpu(profiler.__init__)
    torch.backends.cudnn.is_acceptable = lambda _tensor: False
    torch.nn.DataParallel.__init__ = lambda *_args, **_kwargs: host.refuse(
        "nn.DataParallel cannot be simulated"
    )
    torch.compile = compile_eagerly
    register_optimizer_step_post_hook(Steps())
