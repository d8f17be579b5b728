"""Writes the .hlo files beside this script. It needs JAX, and no accelerator."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Function = Callable[..., Any]
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
os.chdir(Path(__file__).parent)


def save(name: str, function: Function, *arguments: Array, **options: Any) -> None:
    """Drops the stack frames, and all metadata unless some marks recomputation."""
    text = jax.jit(function, **options).lower(*arguments).compile().as_text()
    unwanted = r" ?stack_frame_id=\d+" if "rematted" in text else r", metadata=\{[^}]*\}"
    text = re.sub(unwanted, "", text)
    text = re.sub(r"(?ms)^FileNames$.*?(?=^%|^ENTRY)", "", text)
    Path(f"{name}.hlo").write_text(text)


def gradient(function: Function, count: int) -> Function:
    def loss(*arguments: jax.Array) -> jax.Array:
        return jnp.sum(jnp.square(function(*arguments).astype("float32")))

    return jax.grad(loss, argnums=tuple(range(count)))


def causal(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(query, key, value, is_causal=True)


def layers(x: jax.Array, keys: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda x, key: (causal(x, key, 2 * key), None), x, keys)[0]


def banded(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    band = jnp.triu(jnp.tril(jnp.ones((2048, 2048), bool)), -512)
    return jax.nn.softmax(jnp.where(band, query @ key.T, -1e4)) @ value


def with_weights(query: jax.Array, key: jax.Array, value: jax.Array) -> Any:
    weights = jax.nn.softmax(query @ key.T)
    return weights, weights @ value


def cross_entropy(x: jax.Array, w: jax.Array, labels: jax.Array) -> jax.Array:
    return jnp.sum(jax.nn.log_softmax(x @ w) * labels)


def mlp(up: jax.Array, down: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.tanh(x @ up) @ down


def recomputed_layers(x: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.lax.scan(jax.checkpoint(lambda x, w: (jnp.tanh(x @ w), None)), x, weights)[0]


def masked(mask: Function) -> Function:
    """Attention whose scores go through `mask`, with the lower triangle."""

    def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
        lower = jnp.arange(len(query))[:, None] >= jnp.arange(len(key))
        return jax.nn.softmax(mask(query @ key.T, lower)) @ value

    return attend


def with_dropout(query: jax.Array, key: jax.Array, value: jax.Array, seed: jax.Array) -> jax.Array:
    weights = jax.nn.softmax(query @ key.T)
    return jnp.where(jax.random.bernoulli(seed, 0.9, weights.shape), weights, 0) @ value


def depthwise(weights: jax.Array, x: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weights, (1, 1), "VALID", None, None, layout, 256)


queries = Array((2, 2048, 16, 128), "bfloat16")
shared_keys = Array((2, 2048, 4, 128), "bfloat16")
save("grouped_attention", gradient(causal, 3), queries, shared_keys, shared_keys)
save("scanned_attention", gradient(layers, 2), queries, Array((4, *queries.shape), "bfloat16"))
head = [Array((2048, 128), "float32")] * 3
save("banded_attention", banded, *head)
save("attention_weights", with_weights, *head)
save("float_mask", masked(lambda x, lower: jnp.where(lower.astype("float32"), x, -1e30)), *head)
save(
    "prefix_mask",
    masked(lambda x, lower: jnp.where(jnp.where(jnp.arange(2048) < 1536, True, lower), x, -1e30)),
    *head,
)
save("weighted_scores", masked(lambda x, lower: x * jnp.where(lower, 1, 0.5)), *head)
save("dropout", with_dropout, *head, Array((2,), "uint32"))
images = Array((3, 3, 1, 256), "float32"), Array((8, 34, 34, 256), "float32")
save("depthwise_gradient", gradient(depthwise, 1), *images)
classifier = [Array(shape, "float32") for shape in ((2048, 128), (128, 4096), (2048, 4096))]
save("cross_entropy", jax.grad(cross_entropy, argnums=(0, 1)), *classifier)

experts = Array((4096, 1024), "bfloat16"), Array((16, 1024, 2048), "bfloat16")
save("ragged_gradient", gradient(jax.lax.ragged_dot, 2), *experts, Array((16,), "int32"))
for dtype in ("float16", "float8_e4m3fn"):
    save(dtype, jnp.matmul, *[Array((8192, 8192), dtype)] * 2)
square = [Array((4096, 4096), "float32")] * 3
save("merged_recomputation", gradient(jax.checkpoint(mlp), 2), *square)
save("recomputed", gradient(recomputed_layers, 2), square[0], Array((3, 4096, 4096), "float32"))

rows = NamedSharding(Mesh(jax.devices(), ("data",)), P("data"))


def sharded_mlp(up: jax.Array, down: jax.Array, x: jax.Array) -> jax.Array:
    return jax.lax.with_sharding_constraint(mlp(up, down, x), rows)


sharded = [Array(shape, "bfloat16", sharding=rows) for shape in ((8, 16), (16, 8), (256, 8))]
save("fully_sharded", gradient(sharded_mlp, 2), *sharded, out_shardings=(rows, rows))
