"""JAX programs of many kinds. Each function gives (function, arguments, donated positions)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

PROGRAMS = {}


def program(make):
    PROGRAMS[make.__name__] = make
    return make


def array(*shape, dtype="float32", spec=None):
    sharding = None if spec is None else NamedSharding(mesh(), spec)
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def mesh():
    return Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))


def descend(loss):
    def step(weights, *batch):
        gradients = jax.grad(loss)(weights, *batch)
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients)

    return step


def convolve(x, kernel, stride=1):
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=numbers)


def normalize(x, axes):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


@program
def lstm():
    def loss(w, xs):
        def cell(state, x):
            h, c = state
            i, f, g, o = jnp.split(jnp.concatenate([x, h], 1) @ w, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((64, 256))
        return lax.scan(cell, (zeros, zeros), xs)[1].sum()

    return descend(loss), (array(512, 1024), array(50, 64, 256)), 0


@program
def residual_network():
    def loss(kernels, x):
        for kernel in kernels:
            x = x + jax.nn.relu(normalize(convolve(x, kernel), (0, 1, 2)))
        return (x**2).mean()

    return descend(loss), ([array(3, 3, 32, 32)] * 4, array(16, 32, 32, 32)), 0


@program
def pooling_network():
    def loss(kernels, x):
        for kernel in kernels:
            x = jax.nn.relu(convolve(x, kernel))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.sum()

    return jax.grad(loss), ([array(3, 3, 3, 16), array(3, 3, 16, 64)], array(8, 64, 64, 3)), ()


@program
def heat_equation():
    def run(u):
        def step(_, u):
            around = sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))
            return u + 0.1 * (around - 4 * u)

        return lax.fori_loop(0, 100, step, u)

    return run, (array(1024, 1024),), 0


@program
def conjugate_gradient():
    def solve(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b, maxiter=20)[0]

    return solve, (array(512, 512), array(512, 2048)), ()


@program
def k_means():
    def step(centres, points):
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        sums = jax.ops.segment_sum(points, nearest, 64)
        return sums / jnp.bincount(nearest, length=64)[:, None]

    return step, (array(64, 32), array(20000, 32)), 0


@program
def n_body():
    def step(x, v):
        d = x[:, None] - x
        v = v - 0.01 * (d * (((d**2).sum(-1, keepdims=True) + 1e-3) ** -1.5)).sum(1)
        return x + 0.01 * v, v

    return step, (array(2048, 3), array(2048, 3)), (0, 1)


@program
def precisions():
    def chain(x):
        layer = jax.checkpoint(lambda y: jnp.tanh(jnp.dot(y, y, precision="highest")))
        scanned = jax.lax.scan(lambda y, _: (layer(y), None), x, length=3)[0]
        return jnp.dot(scanned, x, precision="BF16_BF16_F32_X3").sum()

    return jax.grad(chain), (array(1024, 1024),), ()


@program
def spectrum():
    def blur(x, kernel):
        return jnp.fft.irfft2(jnp.fft.rfft2(x) * jnp.fft.rfft2(kernel))

    return blur, (array(8, 512, 512), array(512, 512)), ()


@program
def gaussian_process():
    def predict(x, y):
        covariance = jnp.exp(-((x[:, None] - x) ** 2).sum(-1)) + jnp.eye(1024)
        return covariance @ jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(covariance), True), y)

    return predict, (array(1024, 8), array(1024, 256)), ()


@program
def graph_network():
    def loss(w, nodes, senders, receivers):
        for layer in w:
            messages = jnp.tanh(nodes[senders] @ layer)
            nodes = nodes + jax.ops.segment_sum(messages, receivers, 4096)
        return nodes.sum()

    edges = array(30000, dtype="int32")
    return jax.grad(loss), ([array(64, 64)] * 3, array(4096, 64), edges, edges), ()


@program
def mixture_of_experts():
    def route(x, gate, experts):
        weights, chosen = lax.top_k(jax.nn.softmax(x @ gate), 2)
        dispatch = (jax.nn.one_hot(chosen, 8) * weights[..., None]).sum(1)
        return jnp.einsum("te,etf->tf", dispatch, jnp.einsum("td,edf->etf", x, experts))

    return route, (array(2048, 256), array(256, 8), array(8, 256, 512)), ()


@program
def decoding_with_a_cache():
    def decode(keys, values, query, position):
        keys = lax.dynamic_update_slice(keys, query[:, :, None], (0, 0, position, 0))
        values = lax.dynamic_update_slice(values, 2 * query[:, :, None], (0, 0, position, 0))
        scores = jax.nn.softmax(jnp.einsum("bhd,bhtd->bht", query, keys))
        return keys, values, jnp.einsum("bht,bhtd->bhd", scores, values)

    cache = array(8, 8, 1024, 64)
    return decode, (cache, cache, array(8, 8, 64), array(dtype="int32")), (0, 1)


@program
def autoencoder_with_noise():
    def loss(w, x, key):
        mean, log_variance = jnp.split(jnp.tanh(x @ w[0]) @ w[1], 2, 1)
        z = mean + jnp.exp(log_variance) * jax.random.normal(key, mean.shape)
        return ((jnp.tanh(z @ w[2]) @ w[3] - x) ** 2).mean()

    weights = [array(784, 512), array(512, 256), array(128, 512), array(512, 784)]
    return descend(loss), (weights, array(1024, 784), array(2, dtype="uint32")), 0


@program
def running_sums():
    def smooth(a, b):
        combine = lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1])  # noqa: E731
        return lax.associative_scan(combine, (a, b))[1] + jnp.cumsum(b, 0)

    return smooth, (array(1024, 512), array(1024, 512)), ()


@program
def hessian():
    def energy(x):
        return jnp.sum(jnp.sin(jnp.outer(x, x)) ** 2)

    return jax.hessian(energy), (array(128),), ()


@program
def gradients_by_example():
    def loss(w, x):
        return jnp.tanh(jnp.tanh(x @ w[0]) @ w[1]).sum()

    def clipped(w, xs):
        gradients = jax.vmap(jax.grad(loss), (None, 0))(w, xs)
        norms = jnp.sqrt(sum((g**2).sum((1, 2)) for g in gradients))[:, None, None]
        return [(g / jnp.maximum(norms, 1)).mean(0) for g in gradients]

    return clipped, ([array(128, 256), array(256, 64)], array(64, 128)), ()


@program
def recomputed_layers():
    def loss(w, x):
        layer = jax.checkpoint(lambda x, w: (x + jax.nn.gelu(x @ w), None))
        return lax.scan(layer, x, w)[0].sum()

    return descend(loss), (array(12, 512, 512), array(2048, 512)), 0


@program
def quantiles():
    def describe(x):
        return jnp.quantile(x, jnp.array([0.1, 0.5]), 1), jnp.argsort(x, 0), x - jnp.median(x, 0)

    return describe, (array(1024, 1024),), ()


@program
def newton_until_done():
    def invert(a):
        def step(x):
            return x @ (2 * jnp.eye(512) - a @ x)

        return lax.while_loop(lambda x: jnp.abs(a @ x - jnp.eye(512)).max() > 1e-3, step, a.T / 9)

    return invert, (array(512, 512),), ()


@program
def one_of_three_branches():
    def choose(index, x, w):
        branches = [lambda x: jnp.tanh(x @ w) @ w, lambda x: jnp.sort(x, 1), lambda x: x * 2]
        return lax.switch(index, branches, x + 1).sum(0), x @ w

    return choose, (array(dtype="int32"), array(2048, 512), array(512, 512)), ()


@program
def half_precision_momentum():
    def step(w, momentum, x):
        gradients = jax.grad(lambda w: (jnp.tanh(x @ w[0]) @ w[1]).astype("float32").sum())(w)
        momentum = [0.9 * m + g.astype("float32") for m, g in zip(momentum, gradients, strict=True)]
        return [v - m.astype("bfloat16") for v, m in zip(w, momentum, strict=True)], momentum

    shapes = [(512, 2048), (2048, 512)]
    halves = [array(*shape, dtype="bfloat16") for shape in shapes]
    return step, (halves, [array(*s) for s in shapes], array(1024, 512, dtype="bfloat16")), (0, 1)


@program
def sharded_contrastive_loss():
    def loss(w, images, texts):
        logits = (images @ w[0]) @ (texts @ w[1]).T
        return -jnp.diag(jax.nn.log_softmax(logits)).mean()

    batch = array(4096, 512, spec=P("data"))
    return descend(loss), ([array(512, 256, spec=P(None, "model"))] * 2, batch, batch), 0


@program
def ring_of_products():
    def local(x, w):
        total = 0
        for _ in range(4):
            total = total + jnp.tanh(x @ w)
            w = lax.ppermute(w, "data", [(i, (i + 1) % 4) for i in range(4)])
        return lax.all_to_all(total, "data", 1, 0, tiled=True)

    ring = jax.shard_map(local, mesh=mesh(), in_specs=P("data"), out_specs=P("data"))
    return ring, (array(4096, 512, spec=P("data")), array(2048, 1024, spec=P("data"))), ()


@program
def image_pipeline():
    def augment(images):
        x = jax.image.resize(images.astype("float32"), (16, 128, 128, 3), "linear")
        x = jnp.pad(normalize(x, (1, 2))[:, :, ::-1], ((0, 0), (4, 4), (4, 4), (0, 0)))
        return x.transpose(0, 3, 1, 2), jnp.histogram(x, 32)[0]

    return augment, (array(16, 256, 256, 3, dtype="uint8"),), ()
