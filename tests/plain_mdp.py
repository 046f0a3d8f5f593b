"""The protocol of Castronovo, Maes, Fonteneau and Ernst (2012), in plain loops that share no code with ours."""

import numba
import numpy as np

STATES, ACTIONS, DISCOUNT = 20, 5, 0.995


@numba.njit
def episode(index, sweeps, horizon, rng):
    """The discounted return on a new MDP. `index(q, n)` is the formula, and the agent sweeps in place from zero."""
    successors, first_chance = np.empty((STATES, ACTIONS, 2), np.int64), np.empty((STATES, ACTIONS))
    rewards = np.zeros((STATES, ACTIONS, 2))
    for s in range(STATES):
        for a in range(ACTIONS):
            successors[s, a, 0] = rng.integers(0, STATES)
            successors[s, a, 1] = (successors[s, a, 0] + rng.integers(1, STATES)) % STATES
            weight, other_weight = rng.random(), rng.random()
            first_chance[s, a] = weight / (weight + other_weight)
            for k in range(2):
                rewards[s, a, k] = rng.random() if rng.random() < 0.1 else 0.0

    counts, q, v = np.zeros((STATES, ACTIONS, 2)), np.zeros((STATES, ACTIONS)), np.zeros(STATES)
    state, earned = rng.integers(0, STATES), 0.0
    for t in range(horizon):
        v[:] = 0
        for _ in range(sweeps):
            for s in range(STATES):
                best = 0.0
                for a in range(ACTIONS):
                    n, total = counts[s, a, 0] + counts[s, a, 1], 0.0
                    for k in range(2):
                        total += counts[s, a, k] * (rewards[s, a, k] + DISCOUNT * v[successors[s, a, k]])
                    q[s, a] = (
                        total / n if n else DISCOUNT * v[s]
                    )  # An untried pair stays put and pays nothing.
                    best = max(best, q[s, a])
                v[s] = best
        action, best, ties = 0, -np.inf, 0
        for a in range(ACTIONS):
            value = index(q[state, a], counts[state, a, 0] + counts[state, a, 1])
            ties = 1 if value > best else ties + (value == best)
            if value >= best and rng.random() * ties < 1:
                action, best = a, value
        k = int(rng.random() >= first_chance[state, action])
        counts[state, action, k] += 1
        earned += DISCOUNT**t * rewards[state, action, k]
        state = successors[state, action, k]
    return earned


def returns(index, sweeps, horizon, episodes, seed=0):
    compiled, rng = numba.njit(index), np.random.default_rng(seed)
    return np.array([episode(compiled, sweeps, horizon, rng) for _ in range(episodes)])
