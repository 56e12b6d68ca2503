"""Compiled gradient steps. JAX looks up each driver function by name."""

import jax
import jax.numpy as jnp
import numpy as np

assert jax.default_backend() == "gpu"


@jax.jit
def step(weights, inputs):
    return weights - 0.125 * jax.grad(lambda w: jnp.square(w * inputs - 1).sum())(weights)


inputs = jnp.asarray(np.linspace(0, 1, 8, dtype=np.float32))
weights = inputs
for _ in range(5):
    weights = step(weights, inputs)
print("weights", np.asarray(weights).tolist())
