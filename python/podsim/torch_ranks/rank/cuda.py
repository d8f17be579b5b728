"""torch.cuda and torch.accelerator, as the rank's node would answer them."""

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from podsim import _native
from podsim.torch_ranks.rank import streams
from podsim.torch_ranks.rank.blocks import memory
from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.queues import device
from podsim.torch_ranks.rank.randomness import default_generator


def index_of(where: Any) -> int:
    if where is None or isinstance(where, int):
        return device.index if where is None else where
    named = torch.device(where)
    if named.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {where}")
    return index_of(named.index)


def set_device(device_: Any = None, **named: Any) -> None:
    index = index_of(named.get("device", device_))
    if index >= len(host.identity.devices):
        raise torch.AcceleratorError("CUDA error: invalid device ordinal")
    if index >= 0 and host.is_own_thread:
        device.index = index
        device.is_initialized = True


def current_device() -> int:
    device.is_initialized = True
    return device.index


class DeviceContext:
    def __init__(self, device: Any) -> None:
        self.idx = index_of(device)
        self._before = 0

    def __enter__(self) -> None:
        self._before = device.index
        set_device(self.idx)

    def __exit__(self, *_: object) -> None:
        device.index = self._before


def capability() -> tuple[int, int]:
    if not host.identity.compute_capability:
        host.refuse("the topology does not give the GPU's compute capability")
    major, _, minor = host.identity.compute_capability.partition(".")
    return int(major), int(minor or 0)


def capacity() -> int:
    if host.identity.device_memory is None:
        host.refuse("the topology does not say how much memory the GPU has")
    return host.identity.device_memory


class Properties:
    name = property(lambda _: host.identity.device_name)
    total_memory = property(lambda _: capacity())
    major = property(lambda _: capability()[0])
    minor = property(lambda _: capability()[1])

    def __repr__(self) -> str:
        return f"_CudaDeviceProperties(name={self.name!r}, total_memory={capacity() >> 20}MB)"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        host.refuse(f"podsim does not know a GPU's {name}")


def memory_stats() -> dict[str, int]:
    """The allocator's cache is not simulated, so what is reserved is what is allocated."""
    stats: dict[str, int] = defaultdict(int)
    for name in ("allocated", "active", "reserved", "requested"):
        stats |= {f"{name}_bytes.all.current": memory.used, f"{name}_bytes.all.peak": memory.peak}
    return stats


def memory_summary() -> str:
    used, peak = map(_native.format_bytes, (memory.used, memory.peak))
    return f"Allocated memory: {used} now, and {peak} at the peak"


def reset_peak() -> None:
    memory.peak = memory.used


def refusal(what: str) -> Callable[..., NoReturn]:
    return lambda *_args, **_kwargs: host.refuse(f"{what} cannot be simulated")


def ignoring_arguments(answer: Callable[[], Any]) -> Callable[..., Any]:
    """For functions whose only argument names a GPU. A rank has one."""
    return lambda *_args, **_kwargs: answer()


def nothing() -> None:
    pass


# In both modules.
COMMON: dict[str, Callable[[], Any]] = {
    "is_available": lambda: True,
    "device_count": lambda: len(host.identity.devices),
    "current_stream": streams.current_stream,
    "memory_allocated": lambda: memory.used,
    "memory_reserved": lambda: memory.used,
    "max_memory_allocated": lambda: memory.peak,
    "max_memory_reserved": lambda: memory.peak,
    "memory_stats": memory_stats,
    "reset_peak_memory_stats": reset_peak,
    "reset_accumulated_memory_stats": nothing,
    "empty_cache": nothing,
    "synchronize": lambda: device.synchronize("synchronize()"),
}
OF_CUDA: dict[str, Callable[[], Any]] = {
    "_lazy_init": nothing,
    "init": current_device,
    "ipc_collect": nothing,
    "memory_summary": memory_summary,
    "set_sync_debug_mode": nothing,
    "cudart": lambda: SimpleNamespace(cudaProfilerStart=lambda: 0, cudaProfilerStop=lambda: 0),
    "check_error": nothing,
    "is_initialized": lambda: device.is_initialized,
    "current_device": current_device,
    "default_stream": streams.default_stream,
    "is_current_stream_capturing": lambda: False,
    "is_bf16_supported": lambda: True,
    "get_device_name": lambda: Properties().name,
    "get_device_capability": capability,
    "get_device_properties": Properties,
    "mem_get_info": lambda: (capacity() - memory.used, capacity()),
    "reset_max_memory_allocated": reset_peak,
    "get_rng_state": default_generator.get_state,
    "get_rng_state_all": lambda: [default_generator.get_state() for _ in host.identity.devices],
    "initial_seed": default_generator.initial_seed,
    "seed": default_generator.seed,
    "seed_all": default_generator.seed,
}
OF_ACCELERATOR: dict[str, Callable[[], Any]] = {
    "current_accelerator": lambda: torch.device("cuda"),
    "current_device_index": current_device,
    "current_device_idx": current_device,
    "get_memory_info": OF_CUDA["mem_get_info"],
    "empty_host_cache": nothing,
}


def set_rng_state(new_state: torch.Tensor, device: Any = "cuda") -> None:
    """A rank has one generator, which is that of its current GPU."""
    if index_of(device) == index_of(None):
        default_generator.set_state(new_state)


def install() -> None:
    for module, own in ((torch.cuda, OF_CUDA), (torch.accelerator, OF_ACCELERATOR)):
        for name, answer in (COMMON | own).items():
            setattr(module, name, ignoring_arguments(answer))
        module.set_stream = streams.set_stream
    cuda = torch.cuda
    # Activation checkpointing saves the generator's state only if this is set.
    cuda._initialized = True
    cuda.set_device = torch.accelerator.set_device_index = torch.accelerator.set_device_idx = (
        set_device
    )
    cuda.device = torch.accelerator.device_index = DeviceContext
    cuda.Stream = torch.Stream = streams.Stream
    cuda.Event = torch.Event = streams.Event
    cuda.stream = cuda.StreamContext = streams.stream_context
    cuda.manual_seed = cuda.manual_seed_all = default_generator.manual_seed
    cuda.set_rng_state = set_rng_state
    cuda.set_rng_state_all = lambda states: default_generator.set_state(list(states)[device.index])
    cuda.default_generators = (default_generator,) * len(host.identity.devices)
    cuda.CUDAGraph = cuda.graph = cuda.make_graphed_callables = refusal("a CUDA graph")
    cuda.nvtx._nvtx = SimpleNamespace(
        **dict.fromkeys(("rangePushA", "rangePop", "markA"), ignoring_arguments(lambda: 0))
    )
    cuda.profiler.start = cuda.profiler.stop = nothing
    # Scripts ask whether these are new enough for bf16.
    torch.version.cuda = "12.8"
    cuda.nccl.version = lambda: (2, 28, 9)
    # torch.cuda takes these from its submodules, whose own code also calls them.
    for module in (cuda.memory, cuda.random):
        for name in set(module.__all__) & vars(cuda).keys():
            setattr(module, name, getattr(cuda, name))
    torch._C._get_accelerator = lambda *_: torch.device("cuda")
