"""JAX's side of the HLO benchmark. usage: jax_programs.py large|small FOLDER

Prints wall seconds: `large` to compile a training step for 256 devices, or `small` to compile and
run nine small sharded programs. It leaves the modules in the folder, the small ones with scenarios.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
DEVICES = 256 if sys.argv[1] == "large" else 8
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={DEVICES}"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax.sharding import Mesh, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

Array = Any
FOLDER = Path(sys.argv[2])
LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, BATCH, LENGTH = 80, 8192, 64, 28672, 131072, 64, 4096


def normalise(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(jnp.square(x), -1, keepdims=True) + 1e-6)


def block(x: Array, layer: dict[str, Array]) -> tuple[Array, None]:
    w = jax.tree.map(lambda array: array.astype(jnp.bfloat16), layer)
    q, k, v = ((normalise(x) @ w[name]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv")
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ w["o"]
    return x + jax.nn.gelu(normalise(x) @ w["up"]) @ w["down"], None


def loss(weights: Array, tokens: Array) -> Array:
    table = weights["table"].astype(jnp.bfloat16)
    x, _ = jax.lax.scan(jax.checkpoint(block), table[tokens], weights["layers"])
    scores = jax.nn.log_softmax((normalise(x) @ table.T).astype(jnp.float32))
    return -jnp.take_along_axis(scores, tokens[..., None], -1).mean()


def adam_step(weights: Array, mean: Array, square: Array, tokens: Array) -> Array:
    slopes = jax.grad(loss)(weights, tokens)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
    square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, square, slopes)
    weights = jax.tree.map(lambda w, m, s: w - m / (jnp.sqrt(s) + 1e-8), weights, mean, square)
    return weights, mean, square


def compile_large() -> float:
    mesh = Mesh(np.array(jax.devices()).reshape(2, 16, 8), ("data", "fsdp", "model"))

    def array(shape: tuple[int, ...], *spec: object, dtype: str = "float32") -> Array:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, P(*spec)))

    layers = {name: array((LAYERS, WIDTH, WIDTH), None, "fsdp", "model") for name in "qkv"}
    layers["o"] = array((LAYERS, WIDTH, WIDTH), None, "model", "fsdp")
    layers["up"] = array((LAYERS, WIDTH, HIDDEN), None, "fsdp", "model")
    layers["down"] = array((LAYERS, HIDDEN, WIDTH), None, "model", "fsdp")
    weights = {"layers": layers, "table": array((VOCABULARY, WIDTH), "model", "fsdp")}
    tokens = array((BATCH, LENGTH), ("data", "fsdp"), dtype="int32")
    start = time.perf_counter()
    step = jax.jit(adam_step, donate_argnums=(0, 1, 2))
    compiled = step.lower(weights, weights, weights, tokens).compile()
    seconds = time.perf_counter() - start
    (FOLDER / "large.hlo").write_text(compiled.as_text())
    return seconds


def by_device(arrays: list[Array]) -> list[list[dict[str, object]]]:
    def part(array: Array, device: Any) -> dict[str, object]:
        [data] = [shard.data for shard in array.addressable_shards if shard.device == device]
        dtype = {"float32": "f32", "int32": "s32"}[data.dtype.name]
        return {"dtype": dtype, "shape": data.shape, "values": np.ravel(data).tolist()}

    return [[part(array, device) for array in arrays] for device in jax.devices()]


def write_scenario(name: str, compiled: Any, x: Array) -> None:
    """It expects the values that JAX computed."""
    (FOLDER / f"{name}.hlo").write_text(compiled.as_text())
    step = {"do": "run", "hlo": f"{name}.hlo", "inputs": by_device([x])}
    outputs = by_device(jax.tree.leaves(compiled(x)))
    check = {"tolerance": {"rel": 1e-4, "abs": 1e-5}, "expect": {"outputs": outputs}}
    (FOLDER / f"{name}.json").write_text(json.dumps({"topology": "cpu-8", "steps": [step | check]}))


def run_small() -> float:
    programs: list[Callable[[Array], Array]] = [
        lambda x: x @ x.T,
        lambda x: jnp.argmax(x, 1),
        normalise,
        lambda x: jax.nn.softmax(x @ x.T) @ x,
        lambda x: jnp.roll(x, 1, 0) + jnp.roll(x, -1, 1),
        lambda x: jax.lax.top_k(x, 2),
        lambda x: x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape),
        lambda x: jax.lax.while_loop(lambda y: y.sum() > 1, lambda y: y / 2, x),
        jax.grad(lambda x: jnp.square(jnp.tanh(x @ x) @ x).mean()),
    ]
    sharding = NamedSharding(Mesh(np.array(jax.devices()).reshape(2, 4), ("a", "b")), P("a", "b"))
    x = jax.device_put(np.cos(np.arange(64, dtype=np.float32)).reshape(8, 8) + 0.5, sharding)
    # The first compile of a process also starts the compiler.
    jax.block_until_ready(jax.jit(jnp.sum)(x))
    start = time.perf_counter()
    modules = [jax.jit(program).lower(x).compile() for program in programs]
    jax.block_until_ready([compiled(x) for compiled in modules])
    seconds = time.perf_counter() - start
    for number, compiled in enumerate(modules):
        write_scenario(f"small_{number}", compiled, x)
    return seconds


print(compile_large() if sys.argv[1] == "large" else run_small())
