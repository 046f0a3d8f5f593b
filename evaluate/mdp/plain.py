"""One agent's trajectory in an unknown MDP, written plainly. Read this first: `simulator` is a fast form of it.

This is the protocol of Castronovo, Maes, Fonteneau and Ernst (2012), with the variables `Q` and `n`. The other
models only add pseudo-counts or a bonus. The code keeps to what numba can compile, so that tests can play it often.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def discounted_return(
    index: Callable[[float, float], float],
    successors: NDArray[np.int64],
    chances: NDArray[np.float64],
    rewards: NDArray[np.float64],
    state: int,
    discount: float,
    horizon: int,
    sweeps: int,
    rng: np.random.Generator,
) -> float:
    """The return of always taking the action on which `index(Q, n)` is largest.

    The arrays have shape (states, actions, outcomes). An outcome has a next state, a probability and a reward.
    """
    states, actions, outcomes = successors.shape
    counts, plays = np.zeros((states, actions, outcomes)), np.zeros((states, actions))
    q, v, earned = np.zeros((states, actions)), np.zeros(states), 0.0
    for t in range(horizon):
        # Plan by value iteration on the empirical model, where an untried action stays put and pays nothing.
        v[:] = 0
        for _ in range(sweeps):
            for s in range(states):
                highest = -np.inf
                for a in range(actions):
                    total = 0.0
                    for k in range(outcomes):
                        total += counts[s, a, k] * (rewards[s, a, k] + discount * v[successors[s, a, k]])
                    q[s, a] = total / plays[s, a] if plays[s, a] else discount * v[s]
                    highest = max(highest, q[s, a])
                v[s] = highest

        # Act, breaking ties at random.
        action, best, ties = 0, -np.inf, 0
        for a in range(actions):
            value = index(q[state, a], plays[state, a])
            ties = 1 if value > best else ties + (value == best)
            if value >= best and rng.random() * ties < 1:
                action, best = a, value

        # Draw what happens, and count it.
        outcome, rest = 0, rng.random() - chances[state, action, 0]
        while rest >= 0 and outcome < outcomes - 1:
            outcome += 1
            rest -= chances[state, action, outcome]
        counts[state, action, outcome] += 1
        plays[state, action] += 1
        earned += discount**t * rewards[state, action, outcome]
        state = successors[state, action, outcome]
    return earned
