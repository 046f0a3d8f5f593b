"""The most that any formula can earn on the double integrator's grid of starts, by budget.

python benchmarks/integrator_bound.py

A tree with B expansions is at most B deep. Where no reward lies within B steps, every node's gain is zero, and the
planner plays its first action whatever the formula is. Elsewhere this grants the best action, so the result is an
upper bound. It is exact dynamic programming on the lattice y = i/100, v = j/10, which these starts never leave.
"""

import numpy as np
from common import header, row

HORIZON, DISCOUNT = 50, 0.9
Y, V = np.meshgrid(np.arange(-2600, 2601), np.arange(-75, 76), indexing="ij")


def after(values, push):
    """Return `values` at the successor of each lattice state under the action `push`."""
    return values[np.clip(Y + V + 2600, 0, 5200), np.clip(V + push + 75, 0, 150)]


def bound(budget):
    reward = np.maximum(1 - ((Y + V) / 100) ** 2, 0)
    # On the boundary, rounding can leave a trace of reward, so the boundary counts as rewarding too.
    in_sight = pays = abs(Y + V) <= 100
    for _ in range(budget - 1):
        in_sight = pays | after(in_sight, -1) | after(in_sight, 1)
    value = np.zeros(Y.shape)
    for _ in range(HORIZON):
        first, second = after(value, -1), after(value, 1)
        value = reward + DISCOUNT * np.where(in_sight, np.maximum(first, second), first)
    return value[2500:2701:20, 55:96:4].mean()


if __name__ == "__main__":
    header("budget", "bound")
    for budget in (2, 5, 10, 20, 100):
        row(budget, f"{bound(budget):.4f}")
