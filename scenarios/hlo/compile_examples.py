"""Writes the .hlo files beside this script. It needs JAX, and no accelerator."""

import os
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=16"

import jax
import jax.numpy as jnp
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Weights = tuple[jax.Array, jax.Array]
# Source lines then name files without their folders.
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
os.chdir(Path(__file__).parent)
mesh = Mesh(mesh_utils.create_device_mesh((4, 4)), ("data", "model"))


def layer(x: jax.Array, weights: Weights) -> tuple[jax.Array, None]:
    up, down = (w.astype(jnp.bfloat16) for w in weights)
    hidden = jax.nn.relu(x @ up)
    return x + hidden @ down, None


def loss(weights: Weights, x: jax.Array) -> jax.Array:
    y, _ = jax.lax.scan(jax.checkpoint(layer), x, weights)
    return jnp.mean(jnp.square(y.astype(jnp.float32)))


def train_step(weights: Weights, x: jax.Array) -> Weights:
    up, down = jax.grad(loss)(weights, x)
    return weights[0] - 0.01 * up, weights[1] - 0.01 * down


def array(shape: tuple[int, ...], dtype: str, spec: P) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))


weights = (
    array((24, 4096, 16384), "float32", P(None, "data", "model")),
    array((24, 16384, 4096), "float32", P(None, "model", "data")),
)
batch = array((32768, 4096), "bfloat16", P("data"))
compiled = jax.jit(train_step, donate_argnums=0).lower(weights, batch).compile()
Path("train_step.hlo").write_text(compiled.as_text())

mesh = Mesh(jax.devices()[:2], ("model",))
operands = array((2, 4), "float32", P(None, "model")), array((4, 1), "float32", P("model"))
Path("matmul.hlo").write_text(jax.jit(jnp.matmul).lower(*operands).compile().as_text())


def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(query, key, value, is_causal=True)


heads = [jax.ShapeDtypeStruct((2, 8192, 32, 128), "bfloat16")] * 3
Path("attention.hlo").write_text(jax.jit(attend).lower(*heads).compile().as_text())
