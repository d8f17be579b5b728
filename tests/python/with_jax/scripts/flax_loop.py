"""Trains a small sharded network with Flax and Optax, and prints every loss exactly."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


class Network(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(64, 32)(tokens)
        x = x + nn.SelfAttention(num_heads=4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
        x = x + nn.Dense(32)(nn.gelu(nn.Dense(128, dtype=jnp.bfloat16)(x)))
        return nn.Dense(64)(nn.Dropout(0.1, deterministic=False)(x))


@jax.jit(donate_argnums=0)
def step(state, tokens):
    def loss_of(parameters):
        logits = state.apply_fn(
            parameters, tokens[:, :-1], rngs={"dropout": jax.random.key(state.step)}
        )
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients), loss


mesh = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
tokens = np.random.default_rng(0).integers(0, 64, (16, 17))
network = Network()
parameters = jax.jit(network.init)(jax.random.key(0), tokens[:, :-1])
parameters = jax.device_put(parameters, NamedSharding(mesh, P("model")))
state = TrainState.create(apply_fn=network.apply, params=parameters, tx=optax.adamw(1e-2))
for _ in range(8):
    state, loss = step(state, jax.device_put(tokens, NamedSharding(mesh, P("data"))))
    print(float(loss).hex())
