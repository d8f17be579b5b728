"""The shapes of an operator's results, without its values. PyTorch's meta kernels know them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from podsim.torch_ranks.rank.operators import Launch, map_tensors

META = torch.device("meta")
MOST_CACHED = 50_000


@dataclass(frozen=True, slots=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    count: int
    size: int
    # Set if the result is one of the launch's own tensors.
    argument: int | None


@dataclass(frozen=True, slots=True)
class Results:
    # As the operator returns them, with a Layout for each tensor.
    tree: Any
    layouts: list[Layout]

    def build(self, launch: Launch, make: Callable[[Layout], torch.Tensor]) -> Any:
        return built(self.tree, launch, make)


def built(node: Any, launch: Launch, make: Callable[[Layout], torch.Tensor]) -> Any:
    if isinstance(node, list | tuple):
        return type(node)([built(item, launch, make) for item in node])
    if not isinstance(node, Layout):
        return node
    return make(node) if node.argument is None else launch.tensors[node.argument]


NO_RESULTS = Results(None, [])
cache: dict[Any, Results] = {}


def key_of(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple([key_of(item) for item in value])
    # 1, 1.0 and True give different dtypes.
    return type(value), value


def infer(launch: Launch) -> Results:
    on_meta = launch.with_tensors(
        lambda tensor: torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META
        )
    )
    if "device" in on_meta.kwargs or not launch.tensors:
        on_meta.kwargs["device"] = META
    positions = {id(tensor): position for position, tensor in enumerate(on_meta.tensors)}
    layouts = []

    def layout_of(tensor: torch.Tensor) -> Layout:
        size = tensor.untyped_storage().nbytes()
        layouts.append(
            Layout(
                tuple(tensor.shape),
                tensor.stride(),
                tensor.dtype,
                tensor.numel(),
                size,
                positions.get(id(tensor)),
            )
        )
        return layouts[-1]

    return Results(map_tensors(layout_of, on_meta.call()), layouts)


def results_of(launch: Launch) -> Results | None:
    """None if the operator has no meta kernel."""
    if not launch.operator.func._schema.returns:
        return NO_RESULTS
    key = (
        launch.operator,
        key_of(launch.args),
        tuple(launch.kwargs),
        key_of(tuple(launch.kwargs.values())),
    )
    if key not in cache:
        if len(cache) == MOST_CACHED:
            cache.clear()
        try:
            cache[key] = infer(launch)
        except NotImplementedError:
            return None
    return cache[key]
