"""Independent simulators that ours are timed against.

The JAX and NumPy bandit simulators spend no time on breaking ties at random or on handling NaN, as ours do.
"""

import functools
import heapq

import numba
import numpy as np


def numpy_ucb1(means, horizon, dtype=np.float32):
    """Play UCB1 on Bernoulli arms, and return each episode's regret. `means` has shape (arms, episodes)."""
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


# These are a textbook index, a short one, and one that a search found. `xp` is `numpy` or `jax.numpy`.
INDICES = {
    "ucb1": lambda xp, total, n, t, left: total / n + xp.sqrt(2 * xp.log(t) / n),
    "mean + 2/n": lambda xp, total, n, t, left: total / n + 2 / n,
    "exp(mean**2)*(mean + (1.8 - (12.3/left + 0.563)*exp(mean)/n)/n)": lambda xp, total, n, t, left: (
        xp.exp((total / n) ** 2) * (total / n + (1.8 - (12.3 / left + 0.563) * xp.exp(total / n) / n) / n)
    ),
}


@functools.cache
def jax_bandit(horizon, arms_first, formula, name="bernoulli", batch=1, delay=0, drift=0):
    """Return a compiled function from `means`, of shape (arms, episodes), to each episode's regret.

    `formula` is a key of `INDICES`. Rewards come from an integer hash, which is several times quicker than
    `jax.random`, and like ours they are made in single precision.
    """
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    axis, gaussian = 0 if arms_first else 1, name == "gaussian"

    def rewards_of(counter, means):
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

        def pull(known, t):
            """Return what the pull at time t adds to the counts and totals, and the arms' true means at that time."""
            n, total = known
            time = t.astype(means.dtype)
            index = INDICES[formula](jnp, total, n, time, horizon - time)
            best = (
                jnp.take(index, 1, axis) > jnp.take(index, 0, axis)
                if arms == 2
                else jax.lax.argmax(index, axis, jnp.int32)
            )
            now = means + (1 - 2 * means) * (t.astype(means.dtype) / horizon) if drift else means
            pulled, reward = numbers == jnp.expand_dims(best, axis), rewards_of(counters + t, now)
            return (pulled, pulled * reward if gaussian else pulled & reward), now

        def added(counts, more):
            return counts[0] + more[0], counts[1] + more[1]

        def step(state, t):
            counts, extra = state
            if batch > 1:
                times = t + jnp.arange(batch, dtype=t.dtype)
                after = jax.lax.scan(
                    lambda so_far, u: (added(so_far, pull(counts, u)[0]), None), counts, times
                )
                return (after[0], extra), None
            more, now = pull(counts, t)
            if delay:  # `extra` is a ring buffer of the pulls and rewards that are not yet seen.
                ring = tuple(old.at[t % (delay + 1)].set(new) for old, new in zip(extra, more, strict=True))
                return (added(counts, [old[(t + 1) % (delay + 1)] for old in ring]), ring), None
            if drift:  # `extra` is the regret so far.
                extra += more[0] * (now.max(axis, keepdims=True) - now)
            return (added(counts, more), extra), None

        first = rewards_of(counters + numbers.astype(jnp.uint32), means).astype(means.dtype)
        extra = (
            (jnp.zeros((delay + 1, *means.shape), bool),) * 2
            if delay
            else jnp.zeros_like(means)
            if drift
            else ()
        )
        times = jnp.arange(arms, horizon, batch, dtype=jnp.uint32)
        ((n, _), extra), _ = jax.lax.scan(step, ((jnp.ones_like(means), first), extra), times)
        return (extra if drift else n * (means.max(axis, keepdims=True) - means)).sum(axis)

    return lambda means: np.asarray(simulate(means))


@functools.cache
def jax_traffic(periods, visitors, effect_size, binomial, min_share=0.01):
    """Return a compiled function from `rates`, of shape (variants, episodes), to each episode's regret.

    Traffic is weighted by the formula 4.5*(z - share)/left. Without `binomial`, clicks are rounded normal draws,
    which is quicker but wrong for a variant at the minimum share. With it they are drawn as ours are. Neither form
    ships a winner.
    """
    import jax
    import jax.numpy as jnp

    one = jnp.float32(1)

    def clicks(n, p, counter):
        x = counter * jnp.uint32(0x9E3779B1)
        x = (x ^ (x >> 16)) * jnp.uint32(0x21F0AAAD)
        x = (x ^ (x >> 15)) * jnp.uint32(0x735A2D97)
        u = (x >> 9).astype(jnp.float32) * jnp.float32(2.0**-23) + jnp.float32(2.0**-24)
        w, mean = jnp.float32(2**0.5) * jax.lax.erf_inv(2 * u - 1), n * p
        many = mean + jnp.sqrt(mean * (1 - p)) * w
        if not binomial:
            return jnp.maximum(jnp.round(many), 0)
        mass, few = jnp.exp(n * jnp.log1p(-p)), jnp.zeros_like(n)
        for count in range(1, 13):
            u -= mass
            few, mass = few + (u > 0), mass * (n - (count - 1)) * p / (1 - p) * (one / count)
        return jnp.where(mean < 4, few, jnp.round(many + (1 - 2 * p) * (w * w - 1) / 6))

    @jax.jit
    def simulate(rates):
        variants = list(rates)
        counters = jnp.arange(rates.shape[1], dtype=jnp.uint32) * (periods * len(variants))

        def period(state, t):
            shares, ns, totals = state
            sent = [jnp.round(share * visitors) for share in shares]
            ns = [n + more for n, more in zip(ns, sent, strict=True)]
            first = counters + t * len(variants)
            totals = [totals[k] + clicks(sent[k], p, first + k) for k, p in enumerate(variants)]
            rate = (sum(totals) + 0.5) / (sum(ns) + 1)
            variance = rate * (1 - rate)
            weight = 1 / (effect_size**2 * variance)
            parts = [1 / (n + weight) for n in ns]
            centre = sum(map(jnp.multiply, totals, parts, strict=True)) / sum(
                map(jnp.multiply, ns, parts, strict=True)
            )
            means = [(total + weight * centre) * part for total, part in zip(totals, parts, strict=True)]
            top = second = -jnp.inf * one
            top_part = second_part = 0 * one
            for mean, part in zip(means, parts, strict=True):
                second_part = jnp.where(mean > top, top_part, jnp.where(mean > second, part, second_part))
                top_part = jnp.where(mean > top, part, top_part)
                top, second = jnp.maximum(mean, top), jnp.maximum(jnp.minimum(mean, top), second)
            left, values = jnp.maximum(1 - (t.astype(jnp.float32) + 1) / periods, 0.01), []
            for mean, part, n in zip(means, parts, ns, strict=True):
                error = jnp.sqrt(variance * (part + jnp.where(mean == top, second_part, top_part)))
                values.append(
                    4.5 * ((mean - jnp.where(mean == top, second, top)) / error - n / sum(ns)) / left
                )
            wishes = [jnp.exp(value - functools.reduce(jnp.maximum, values)) for value in values]
            scale = (1 - len(variants) * min_share) / sum(wishes)
            return ([min_share + wish * scale for wish in wishes], ns, totals), None

        zeros = [jnp.zeros_like(p) for p in variants]
        start = [zero + 1 / len(variants) for zero in zeros], zeros, zeros
        (_, ns, _), _ = jax.lax.scan(period, start, jnp.arange(periods, dtype=jnp.uint32))
        return sum(n * (rates.max(0) - p) for n, p in zip(ns, variants, strict=True))

    return lambda rates: np.asarray(simulate(rates))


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
    """The planner of `compiled_planner` in plain Python, with the step and the score as functions."""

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
