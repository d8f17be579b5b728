"""JAX lowers a few primitives to calls that only an accelerator's compiler or libraries have."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jax._src.interpreters import mlir

# The rest of a TPU's own rules give plain HLO.
REPLACED_ON_TPU = {"lu", "empty", "ragged_dot_general", "approx_top_k"}
# The rest of a GPU's own rules call cuSOLVER, cuSPARSE or jaxlib's kernels.
KEPT_ON_GPU = {
    "all_gather", "all_gather_invariant", "all_gather_reduced", "reduce_scatter", "unreduced_reduce_scatter",
    "psend", "precv", "pbroadcast", "device_put", "check", "debug_callback", "debug_print",
}  # fmt: skip


def is_replaced(primitive: Any, platform: str) -> bool:
    if platform == "tpu":
        return primitive.name in REPLACED_ON_TPU
    return primitive.name not in KEPT_ON_GPU


@contextlib.contextmanager
def portable(platform: str) -> Iterator[None]:
    """Those primitives get JAX's rule for any platform, or else the CPU's."""
    rules = mlir._platform_specific_lowerings
    replaced = {
        primitive: rule
        for primitive, rule in rules[platform].items()
        if is_replaced(primitive, platform)
    }
    for primitive in replaced:
        del rules[platform][primitive]
        if primitive not in mlir._lowerings and primitive in rules["cpu"]:
            rules[platform][primitive] = rules["cpu"][primitive]
    try:
        yield
    finally:
        rules[platform].update(replaced)
