"""How JAX lowers primitives for a fake pod.

A primitive that has a rule for the CPU gets that rule. Values are then those of plain CPUs, bit for
bit, and the module is of the kind that podsim knows how to time as an accelerator's.
"""

import contextlib
from collections.abc import Iterator

from jax._src.interpreters import mlir

# These keep the platform's rule, which says what the real machine accepts or where an array lies.
KEPT = {"dot_general", "device_put", "check", "debug_callback", "debug_print"}
KEPT_PREFIXES = ("all_gather", "reduce_scatter", "unreduced_reduce_scatter")


@contextlib.contextmanager
def portable(platform: str) -> Iterator[None]:
    """The platform's other rules call libraries that a CPU lacks, so general ones replace them."""
    own = mlir._platform_specific_lowerings[platform]
    for_cpu = mlir._platform_specific_lowerings["cpu"]
    before = dict(own)
    # What the real platform cannot lower, such as `eig` on a TPU, stays without a rule.
    offered = (before.keys() | mlir._lowerings.keys()) & for_cpu.keys()
    offered |= before.keys() & mlir._lowerings.keys()
    replaced = {
        each
        for each in offered
        if each.name not in KEPT and not each.name.startswith(KEPT_PREFIXES)
    }
    for primitive in replaced:
        own.pop(primitive, None)
        if primitive in for_cpu:
            own[primitive] = for_cpu[primitive]
    try:
        yield
    finally:
        for primitive in replaced:
            own.pop(primitive, None)
        own.update(before)
