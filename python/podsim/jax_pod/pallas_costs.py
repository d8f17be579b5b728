"""The cost of a Pallas kernel whose author gave no estimate.

It counts the products in the kernel's body, for every point of its grid, and every array once.
Where the body branches, the costliest branch counts. So blocks that a mask skips at run time count
too.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

from jax._src import core
from jax._src.interpreters import mlir


class Unknown(Exception):
    """The cost depends on values, or the kernel talks to other devices."""


def flops_of_product(equation: Any) -> int:
    (contracted, _), _ = equation.params["dimension_numbers"]
    depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
    return int(2 * depth * math.prod(equation.outvars[0].aval.shape))


def flops_of_equation(equation: Any) -> int:
    name = equation.primitive.name
    if name == "dot_general":
        return flops_of_product(equation)
    if name == "get_barrier_semaphore" or (name == "dma_start" and is_remote(equation)):
        raise Unknown
    inner = [flops_of(jaxpr) for jaxpr in core.jaxprs_in_params(equation.params)]
    if name == "cond":
        return max(inner)
    if name == "while" and sum(inner) > 0:
        raise Unknown
    return sum(inner) * int(equation.params["length"] if name == "scan" else 1)


def is_remote(copy: Any) -> bool:
    """The last of a copy's arguments is the device that it goes to."""
    return copy.params["tree"].unflatten(copy.invars)[-1] is not None


def flops_of(jaxpr: Any) -> int:
    return sum(flops_of_equation(equation) for equation in jaxpr.eqns)


def estimate(context: Any, jaxpr: Any, grid: Any) -> Any:
    """None where it cannot be known. The summary then names the kernel."""
    from jax._src.pallas.core import CostEstimate

    if not all(isinstance(size, int) for size in grid):
        return None
    try:
        flops = flops_of(jaxpr) * math.prod(grid)
    except Unknown:
        return None
    arrays = [
        aval
        for aval in (*context.avals_in, *context.avals_out)
        if isinstance(aval, core.ShapedArray)
    ]
    moved = sum(aval.size * aval.dtype.itemsize for aval in arrays)
    return CostEstimate(flops=flops, transcendentals=0, bytes_accessed=moved)


@contextlib.contextmanager
def estimated() -> Iterator[None]:
    # Pallas takes long to import, and every kernel that is not interpreted comes through here.
    lower_per_platform = mlir.lower_per_platform

    def lower(context: Any, description: str, *args: Any, **params: Any) -> Any:
        if description == "pallas_call" and params.get("cost_estimate", False) is None:
            params["cost_estimate"] = estimate(
                context, params["jaxpr"], params["grid_mapping"].grid
            )
        return lower_per_platform(context, description, *args, **params)

    with mock.patch.object(mlir, "lower_per_platform", lower):
        yield
