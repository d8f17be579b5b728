"""An ordinary JAX script for a pod. Its weights and its batch are sharded over all devices."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

WIDTH, BATCH = 512, 1024

jax.distributed.initialize()
mesh = jax.make_mesh((jax.device_count(),), ("data",), axis_types=(AxisType.Auto,))
rows = NamedSharding(mesh, P("data"))


def loss_of(weights: list[Any], batch: Any) -> Any:
    hidden = jax.nn.relu(batch @ weights[0])
    return jnp.mean((hidden @ weights[1] - batch) ** 2)


@jax.jit(donate_argnums=0, out_shardings=(rows, None))
def step(weights: list[Any], batch: Any) -> tuple[list[Any], Any]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return jax.tree.map(lambda w, g: w - 3 * g, weights, gradients), loss


@jax.jit(out_shardings=rows)
def start(key: Any) -> tuple[list[Any], Any]:
    first, second = jax.random.normal(key, (2, WIDTH, WIDTH)) / WIDTH**0.5
    return [first, second], jax.random.normal(jax.random.fold_in(key, 1), (BATCH, WIDTH))


weights, batch = start(jax.random.key(0))
for _ in range(3):
    weights, loss = step(weights, batch)
    print(f"loss {loss:.3f}", flush=True)
