"""JAX jobs for fake_pod.py, which runs each on a fake pod and on plain CPU devices.

usage: fake_pod_jobs.py tiny|step|large. It prints the seconds of one call, or of the whole job.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P


class Sizes(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    vocabulary: int
    length: int
    batch: int


TEN_MILLION = Sizes(layers=4, width=384, hidden=1536, heads=6, vocabulary=1024, length=64, batch=16)
SEVENTY_BILLION = Sizes(
    layers=80, width=8192, hidden=24576, heads=64, vocabulary=32768, length=2048, batch=4096
)


def median_seconds(call: Callable[[], Any], calls: int, repeats: int) -> float:
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times)


def initial_weights(sizes: Sizes) -> dict[str, Any]:
    layers, width, hidden = sizes[:3]
    shapes = {name: (layers, width, width) for name in ("query", "key", "value", "out")}
    shapes |= {
        "gate": (layers, width, hidden),
        "up": (layers, width, hidden),
        "down": (layers, hidden, width),
    }
    shapes |= {"embedding": (1, width, sizes.vocabulary), "head": (1, width, sizes.vocabulary)}
    return {
        name: 0.02 * jax.random.normal(jax.random.key(i), shape)
        for i, (name, shape) in enumerate(shapes.items())
    }


def loss_of(weights: dict[str, Any], tokens: Any, sizes: Sizes, dtype: Any) -> Any:
    def normalised(x: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)

    def whole(weight: Any) -> Any:
        return jax.lax.with_sharding_constraint(weight.astype(dtype), P())

    def layer(x: Any, sharded: dict[str, Any]) -> tuple[Any, None]:
        w = jax.tree.map(whole, sharded)
        by_head = [
            (normalised(x) @ w[name]).reshape(*x.shape[:2], sizes.heads, -1)
            for name in ("query", "key", "value")
        ]
        x += jax.nn.dot_product_attention(*by_head, is_causal=True).reshape(x.shape) @ w["out"]
        x += (jax.nn.silu(normalised(x) @ w["gate"]) * (normalised(x) @ w["up"])) @ w["down"]
        return jax.lax.with_sharding_constraint(x, P("data")), None

    stacked = dict(weights)
    embedding, head = whole(stacked.pop("embedding")[0]), whole(stacked.pop("head")[0])
    x, _ = jax.lax.scan(jax.checkpoint(layer), embedding.T[tokens], stacked)
    logits = (normalised(x) @ head).astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.roll(tokens, -1, 1)).mean()


def training(sizes: Sizes, dtype: Any) -> Callable[[], float]:
    """Each call of the result is a step of AdamW with FSDP, and gives its loss."""
    mesh = jax.make_mesh((jax.device_count(),), ("data",), axis_types=(AxisType.Auto,))
    jax.set_mesh(mesh)
    optimiser = optax.adamw(1e-3)

    def start() -> Any:
        weights = initial_weights(sizes)
        return weights, optimiser.init(weights)

    shardings = jax.tree.map(
        lambda x: NamedSharding(mesh, P(None, "data") if x.ndim else P()), jax.eval_shape(start)
    )

    @jax.jit(donate_argnums=0, out_shardings=(shardings, None))
    def step(state: Any, tokens: Any) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, tokens, sizes, dtype)
        updates, moments = optimiser.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    state = jax.jit(start, out_shardings=shardings)()
    host_tokens = np.random.default_rng(0).integers(
        0, sizes.vocabulary, (sizes.batch, sizes.length), np.int32
    )

    def call() -> float:
        nonlocal state
        state, loss = step(state, jax.device_put(host_tokens, NamedSharding(mesh, P("data"))))
        jax.block_until_ready(state)
        return float(loss)

    return call


def main(job: str) -> None:
    if job == "tiny":
        x, increment = jnp.ones(8), jax.jit(lambda x: x + 1)
        print(median_seconds(lambda: increment(x).block_until_ready(), calls=2000, repeats=15))
    elif job == "step":
        print(median_seconds(training(TEN_MILLION, jnp.float32), calls=1, repeats=9))
    else:
        step = training(SEVENTY_BILLION, jnp.bfloat16)
        for _ in range(5):
            step()


if __name__ == "__main__":
    main(sys.argv[1])
