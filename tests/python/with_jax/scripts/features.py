"""Prints results of many of JAX's features.

Its output must not depend on whose 8 devices it has.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify, io_callback
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices())[[0, 2, 4, 6, 7, 5, 3, 1]].reshape(2, 4), ("a", "b"))
tiles = NamedSharding(mesh, P("a", "b"))
host = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
x = jax.device_put(host, tiles)


def show(name, value):
    print(name, (np.round(np.asarray(value, np.float64), 2) + 0).reshape(-1)[:40].tolist())


def per_device(function, out=P("a", "b")):  # noqa: B008
    return jax.jit(jax.shard_map(function, mesh=mesh, in_specs=P("a", "b"), out_specs=out))(x)


show("product", x @ x.T)
show("bf16", x.astype(jnp.bfloat16) * 3)
show("strides", jax.device_put(host[::-2, ::3].T))
show("reshard", jax.device_put(x, NamedSharding(mesh, P("b", None))))
show("shard", x.addressable_shards[5].data + 1)
show("psum", per_device(lambda x: jax.lax.psum(x, "b"), P("a")))
show("all_to_all", per_device(lambda x: jax.lax.all_to_all(x, "b", 0, 1, tiled=True)))
show("index", per_device(lambda x: x * jax.lax.axis_index("b")))
show("pmap", jax.pmap(lambda x: jax.lax.pmax(x, "i"), "i")(host[:8]))
show(
    "random",
    jax.jit(lambda key: jax.random.uniform(key, (16, 16)), out_shardings=tiles)(jax.random.key(1)),
)
for dtype in (jnp.int4, jnp.uint4, jnp.int2, jnp.float4_e2m1fn, jnp.float8_e4m3fn, jnp.bool_):
    narrow = jax.device_put((np.arange(24 * 12).reshape(24, 12) % 2).astype(dtype)[:6], tiles)
    show(dtype.__name__, jax.jit(lambda x: x[::-1].T)(narrow).astype(jnp.float32))
    show(dtype.__name__, np.asarray(jax.jit(lambda x: x[::-1].T)(narrow)).astype(np.float32))
with jax.enable_x64(True):
    print("f64", (jnp.float64(1) + 1e-12).item())
show("complex", jnp.abs(jnp.fft.fft(host)))
show("empty", jnp.zeros((0, 3)).sum(0))
square = host @ host.T + 16 * np.eye(16, dtype=np.float32)
show("solve", jnp.linalg.solve(square, 100 * host))
show("cholesky", jnp.linalg.cholesky(square))
show("eigh", jnp.linalg.eigvalsh(square))
show("svd", jnp.linalg.svd(host, compute_uv=False))
show("top_k", jax.lax.approx_max_k(host, 2)[0])
show("ragged", jax.lax.ragged_dot(host, np.stack([host, host.T]), np.int32([6, 10])))
show("conv", jax.lax.conv(host[None, None], host[None, None, :3, :3], (1, 1), "SAME"))
show("while", jax.lax.while_loop(lambda x: jnp.abs(x).max() < 50, lambda x: 2 * x, x))
show(
    "callback",
    jax.jit(lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct((16,), x.dtype), x))(host[0]),
)
jax.jit(lambda x: io_callback(lambda x: show("io", x), None, x, ordered=True))(host[1])
jax.jit(lambda x: jax.debug.print("debug {}", x, ordered=True))(3)
jax.effects_barrier()
print(checkify.checkify(lambda x: checkify.check(x > 0, "negative"))(-1)[0].get())
on_host = tiles.with_memory_kind("pinned_host")
show("pinned", jax.jit(lambda x: jax.device_put(x, tiles) * 2)(jax.device_put(x, on_host)))
