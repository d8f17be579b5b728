"""Times kernels on JAX's first device, for `podsim calibrate`."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

import jax
import jax.numpy as jnp
from common.answers import Json

DTYPES = {"bf16": jnp.bfloat16, "f16": jnp.float16, "f32": jnp.float32}
# Calls are queued for about this long, which hides the host's cost of each behind the one before.
SECONDS_A_SAMPLE = 0.02
MOST_CALLS = 100


@dataclass
class Kernel:
    keys: Json
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]


def products(largest: int) -> Iterator[Kernel]:
    def product(left: Any, right: Any) -> Any:
        return jnp.dot(left, right, precision="highest" if left.dtype == jnp.float32 else None)

    size = largest
    while size >= 64:
        # Square, bound by the memory's rate, and with short sums.
        for m, n, k in [(size, size, size), (8, size, size), (size, size, size // 16)]:
            yield Kernel({"op": "matmul", "m": m, "n": n, "k": k}, product, [(m, k), (k, n)])
        size //= 2


def attentions(largest: int) -> Iterator[Kernel]:
    def attention(query: Any, key: Any, value: Any) -> Any:
        return jax.nn.dot_product_attention(
            query, key, value, is_causal=True, implementation="cudnn"
        )

    seq = largest
    while seq >= 128:
        for batch, heads, head_dim in [(1, 8, 128), (4, 32, 128), (4, 32, 64)]:
            sizes = {"batch": batch, "seq": seq, "heads": heads, "head_dim": head_dim}
            yield Kernel(
                {"op": "attention"} | sizes, attention, [(batch, seq, heads, head_dim)] * 3
            )
        seq //= 2


def memory_bound(largest: int, element_bytes: int) -> Iterator[Kernel]:
    rows = 2 * largest
    while rows >= 1:
        shape = (rows, largest)
        sizes = {"rows": rows, "cols": largest}
        added = {"op": "elementwise", "kernel": "add", "bytes": 3 * rows * largest * element_bytes}
        yield Kernel(added | sizes, jnp.add, [shape, shape])
        yield Kernel({"op": "softmax"} | sizes, jax.nn.softmax, [shape])
        rows //= 4


def microseconds(kernel: Kernel, dtype: Any, repeats: int) -> float:
    """The median time of one call. The operands are random, since zeros draw less power."""
    keys = jax.random.split(jax.random.key(0), len(kernel.shapes))
    operands = [jax.random.normal(k, s, dtype) for k, s in zip(keys, kernel.shapes, strict=True)]
    compiled = jax.jit(kernel.function).lower(*operands).compile()

    def seconds_a_call(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = compiled(*operands)
        jax.block_until_ready(result)
        return (time.perf_counter() - start) / calls

    seconds_a_call(1)
    calls = max(1, min(MOST_CALLS, int(SECONDS_A_SAMPLE / seconds_a_call(1))))
    return round(statistics.median(seconds_a_call(calls) for _ in range(repeats)) * 1e6, 2)


def has_fused_attention(device: Any) -> bool:
    """Plain JAX can call only cuDNN's, which needs an A100 or a later GPU."""
    major = getattr(device, "compute_capability", "").split(".")[0]
    return major.isdigit() and int(major) >= 8


def print_kernel_times(output: TextIO, dtype: str, largest: int | None, repeats: int) -> None:
    device = jax.local_devices()[0]
    size = largest or (1024 if device.platform == "cpu" else 8192)
    kernels = [*products(size), *memory_bound(size, jnp.dtype(DTYPES[dtype]).itemsize)]
    if has_fused_attention(device) and dtype != "f32":
        kernels += attentions(size)
    for kernel in sorted(kernels, key=lambda one: str(one.keys["op"])):
        measured = microseconds(kernel, DTYPES[dtype], repeats)
        line = {"device": device.device_kind, "dtype": dtype} | kernel.keys | {"time_us": measured}
        print(json.dumps(line), file=output, flush=True)
