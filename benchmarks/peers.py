"""What we are timed against. The JAX and NumPy simulators of UCB1 pay for neither random ties nor NaN."""

import functools
import heapq

import numba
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
def jax_ucb1(horizon, arms_first, uses_t=True, gaussian=False, batch=1):
    """A compiled function of `means`, which has shape (arms, episodes).

    Without `uses_t` the index is mean + 2/n. Rewards come from an integer hash, which is several times
    quicker than `jax.random`, and like ours they are made in single precision.
    """
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    axis = 0 if arms_first else 1

    def rewards(counter, means):
        x = counter * jnp.uint32(0x9E3779B1)
        x = (x ^ (x >> 16)) * jnp.uint32(0x21F0AAAD)
        x = (x ^ (x >> 15)) * jnp.uint32(0x735A2D97)
        u = (x >> 8).astype(jnp.float32) * jnp.float32(2.0**-24)
        if gaussian:
            return means + jnp.float32(2**0.5) * jax.lax.erf_inv(2 * u - jnp.float32(1 - 2.0**-24))
        return u < means

    @jax.jit
    def simulate(means):
        arms, episodes = means.shape
        means = means if arms_first else means.T
        numbers = jnp.expand_dims(jnp.arange(arms, dtype=jnp.int32), 1 - axis)
        counters = jnp.expand_dims(jnp.arange(episodes, dtype=jnp.uint32) * horizon, axis)

        def pull(known, counts, t):
            n, total = known
            index = total / n + (jnp.sqrt(2 * jnp.log(t.astype(means.dtype)) / n) if uses_t else 2 / n)
            best = (
                jnp.take(index, 1, axis) > jnp.take(index, 0, axis)
                if arms == 2
                else jax.lax.argmax(index, axis, jnp.int32)
            )
            pulled, reward = numbers == jnp.expand_dims(best, axis), rewards(counters + t, means)
            return (counts[0] + pulled, counts[1] + (pulled * reward if gaussian else pulled & reward)), None

        def step(counts, t):
            if batch == 1:
                return pull(counts, counts, t)
            return jax.lax.scan(functools.partial(pull, counts), counts, t + jnp.arange(batch, dtype=t.dtype))

        start = (
            jnp.ones_like(means),
            rewards(counters + numbers.astype(jnp.uint32), means).astype(means.dtype),
        )
        (n, _), _ = jax.lax.scan(step, start, jnp.arange(arms, horizon, batch, dtype=jnp.uint32))
        return (n * (means.max(axis, keepdims=True) - means)).sum(axis)

    return lambda means: np.asarray(simulate(means))


@numba.njit
def compiled_planner(starts, budget, horizon):
    """The double integrator's best-first planner, with the score -abs(y + v) compiled in."""
    total, size = 0.0, 1 + 2 * budget
    ys, vs, gains, weights, firsts = (
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size, np.int64),
    )
    for y, v in starts:
        for step in range(horizon):
            ys[0], vs[0], gains[0], weights[0] = y, v, 0, 1
            heap, made, best = [(0.0, 0)], 1, 1
            for _ in range(budget):
                parent = heapq.heappop(heap)[1]
                for push in (-0.1, 0.1):
                    ys[made], vs[made] = ys[parent] + 0.1 * vs[parent], vs[parent] + push
                    gains[made] = gains[parent] + weights[parent] * max(1 - ys[made] ** 2, 0)
                    weights[made], firsts[made] = 0.9 * weights[parent], firsts[parent] if parent else made
                    heapq.heappush(heap, (abs(ys[made] + vs[made]), made))
                    best = made if gains[made] > gains[best] else best
                    made += 1
            y, v = ys[firsts[best]], vs[firsts[best]]
            total += 0.9**step * gains[firsts[best]]
    return total / len(starts)


SMPYBANDITS = """
import contextlib, io, random, sys, time
with contextlib.redirect_stdout(io.StringIO()):
    from SMPyBandits import Policies
policy, means = getattr(Policies, sys.argv[1])(2), (0.4, 0.6)
for episodes in (1, 10):
    started = time.perf_counter()
    for _ in range(episodes):
        policy.startGame()
        for _ in range(1000):
            arm = policy.choice()
            policy.getReward(arm, float(random.random() < means[arm]))
print((time.perf_counter() - started) / episodes / 1000)
"""


def plain_planner(starts, budget, horizon):
    """The same planner in plain Python, with the step and the score as functions."""

    def step(state, push):
        y, v = state[0] + 0.1 * state[1], state[1] + 0.1 * push
        return (y, v), max(1 - y * y, 0)

    def score(state, depth, reward, gain):
        return -abs(state[0] + state[1])

    for state in starts:
        for _ in range(horizon):
            heap, made, best = [(0.0, 0, state, 0, 0.0, None)], 0, (-1, None)
            for _ in range(budget):
                _, _, parent, depth, gain, first = heapq.heappop(heap)
                for push in (-1, 1):
                    child, reward = step(parent, push)
                    total, made = gain + 0.9**depth * reward, made + 1
                    heapq.heappush(
                        heap,
                        (
                            -score(child, depth + 1, reward, total),
                            made,
                            child,
                            depth + 1,
                            total,
                            first or push,
                        ),
                    )
                    best = (total, first or push) if total > best[0] else best
            state = step(state, best[1])[0]
