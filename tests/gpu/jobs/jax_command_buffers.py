"""XLA's command buffers: graphs that it updates whenever a buffer's address has changed."""

import jax
import jax.numpy as jnp
import numpy as np

assert jax.default_backend() == "gpu"


def layers(numbers, weights, state):
    for _ in range(3):
        state = numbers.tanh(state @ weights)
        state = state - state.mean(axis=0)
    return state


step = jax.jit(lambda weights, state: layers(jnp, weights, state))
random = np.random.default_rng(0)
kept = []
for turn in range(8):
    weights, state = random.normal(0, 0.2, (2, 32, 32)).astype(np.float32)
    result = step(jnp.asarray(weights), jnp.asarray(state))
    np.testing.assert_allclose(np.asarray(result), layers(np, weights, state), atol=0.01)
    # Some turns find their buffers at the last turn's addresses, and some do not.
    if turn % 3 == 0:
        kept.append(result)
    del result
print("steps", turn + 1)
