"""Hand-written UCB1 simulators in JAX and NumPy, for Bernoulli arms. Neither pays for random ties."""

import functools

import numpy as np


def numpy_ucb1(means, horizon, dtype=np.float32):
    """`means` has shape (arms, episodes). Returns each episode's regret."""
    rng = np.random.default_rng(0)
    arms, episodes = means.shape
    means = means.astype(dtype)
    n, total = np.ones_like(means), (rng.random(means.shape, dtype) < means).astype(dtype)
    numbers = np.arange(arms)[:, None]
    for t in range(arms, horizon):
        index = total / n + np.sqrt(dtype(2 * np.log(t)) / n)
        pulled = numbers == (index[1] > index[0] if arms == 2 else index.argmax(0))
        n += pulled
        total += pulled & (rng.random(episodes, dtype) < means)
    return (n * (means.max(0) - means)).sum(0)


@functools.cache
def jax_ucb1(horizon, arms_first):
    """A compiled function of `means`, which has shape (arms, episodes).

    Rewards come from an integer hash, which is several times quicker than `jax.random`.
    """
    import jax
    import jax.numpy as jnp

    axis = 0 if arms_first else 1

    def uniform(counter):
        x = counter * jnp.uint32(0x9E3779B1)
        x = (x ^ (x >> 16)) * jnp.uint32(0x21F0AAAD)
        x = (x ^ (x >> 15)) * jnp.uint32(0x735A2D97)
        return (x >> 8).astype(jnp.float32) * 2.0**-24

    @jax.jit
    def simulate(means):
        arms, episodes = means.shape
        means = means if arms_first else means.T
        numbers = jnp.expand_dims(jnp.arange(arms), 1 - axis)
        counters = jnp.expand_dims(jnp.arange(episodes, dtype=jnp.uint32) * horizon, axis)

        def step(state, t):
            n, total = state
            index = total / n + jnp.sqrt(2 * jnp.log(t.astype(means.dtype)) / n)
            best = jnp.take(index, 1, axis) > jnp.take(index, 0, axis) if arms == 2 else index.argmax(axis)
            pulled = numbers == jnp.expand_dims(best, axis)
            return (n + pulled, total + (pulled & (uniform(counters + t) < means))), None

        opening = uniform(counters + numbers.astype(jnp.uint32)) < means
        start = jnp.ones_like(means), opening.astype(means.dtype)
        (n, _), _ = jax.lax.scan(step, start, jnp.arange(arms, horizon, dtype=jnp.uint32))
        return (n * (means.max(axis, keepdims=True) - means)).sum(axis)

    return lambda means: np.asarray(simulate(means))
