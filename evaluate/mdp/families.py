"""The families of Castronovo and others: random MDPs (2012), and the three of their 2016 benchmark."""

import numpy as np

from formulasmith.evaluate.mdp.models import DIRICHLET, SPARSE_RANDOM, MdpFamily
from formulasmith.formulas.interpreter import Array


def random_mdps(states: int, actions: int, discount: float) -> MdpFamily:
    zeros = np.zeros((states, actions, states))
    return MdpFamily(
        SPARSE_RANDOM,
        zeros,
        zeros,
        zeros + 1 / states,
        zeros + 0.05,
        np.full(states, 1 / states),
        discount,
        False,
        1.0,
    )


def _chain() -> tuple[Array, Array]:
    counts, rewards = np.zeros((2, 5, 3, 5))
    for state in range(5):
        counts[state, :, [0, min(state + 1, 4)]] = 1
    rewards[..., 0], rewards[..., 4] = 2, 10
    return counts, rewards


def _double_loop() -> tuple[Array, Array]:
    counts, rewards = np.zeros((2, 9, 2, 9))
    for state, successors in enumerate([[1, 5], [2], [3], [4], [0], [0, 6], [0, 7], [0, 8], [0]]):
        counts[state, :, successors] = 1
    rewards[4, :, 0], rewards[8, :, 0] = 1, 2
    return counts, rewards


def _grid() -> tuple[Array, Array]:
    counts, rewards = np.zeros((2, 25, 4, 25))
    for state in range(25):
        for action, (down, right) in enumerate([(0, -1), (0, 1), (-1, 0), (1, 0)]):
            row, column = state // 5 + down, state % 5 + right
            counts[state, action, state] = 1
            if (row, column) == (4, 4):
                counts[state, action, 0], rewards[state, action, 0] = 1, 10
            elif 0 <= row < 5 and 0 <= column < 5:
                counts[state, action, 5 * row + column] = 1
    return counts, rewards


BENCHMARK = {"chain": _chain, "double-loop": _double_loop, "grid": _grid}

# The best formulas that those papers report, by family and prior. Their X0, X1 and X2 are Q_mean, Q_self and Q_uniform.
PUBLISHED = {
    ("random-mdp", "accurate"): "n*Q - n",
    ("chain", "accurate"): "Q_mean/Q_uniform",
    ("double-loop", "accurate"): "max(Q_mean, abs(Q_uniform))",
    ("grid", "accurate"): "Q_mean + Q_uniform",
    ("chain", "flat"): "Q_mean",
    ("double-loop", "flat"): "max(Q_mean, Q_self)",
    ("grid", "flat"): "Q_self + Q_uniform",
}


def benchmark(name: str, flat_prior: bool, discount: float) -> MdpFamily:
    """A family of the 2016 benchmark. The agent's prior is the family's own Dirichlet counts, or else all ones."""
    counts, rewards = BENCHMARK[name]()
    prior, start = np.ones_like(counts) if flat_prior else counts, np.eye(len(counts))[0]
    return MdpFamily(DIRICHLET, counts, rewards, prior, rewards, start, discount, True, float(rewards.max()))
