"""States on which formulas are screened and compared without playing an episode."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.simd import WIDTH

EDGE_ROWS = 6
"""The first rows of the probes may be extremes, and the others are typical."""
_MOST_OF_ONE_DECISION = 32
ActsOn = Literal["order", "gaps", "values"]
"""What a problem takes from a formula: the options' order, the differences of their values, or those values."""


class ProbeStates(NamedTuple):
    states: dict[str, Array]
    """Each variable has shape (options, 16)."""
    decisions: Array | None = None
    """If the states were recorded, which of a column's decisions each is from. Else a column is one decision."""
    acts_on: ActsOn = "order"


def spread_counts(rng: np.random.Generator, shape: tuple[int, int], most: Array) -> Array:
    """From 1 to each column's `most`, evenly in the logarithm. The edge rows have those two ends."""
    spread = rng.random(shape)
    spread[: EDGE_ROWS // 2], spread[EDGE_ROWS // 2 : EDGE_ROWS] = 0, 1
    return np.round(most**spread)


def recorded_probes(
    variables: Sequence[str], sources: Sequence[Sequence[Array]], options: int, seed: int
) -> ProbeStates:
    """From each of several policies' decisions, in equal shares. A decision has shape (variables, its options)."""
    rng = np.random.default_rng(seed)
    table, labels = np.empty((len(variables), options, WIDTH)), np.empty((options, WIDTH), np.int64)
    turn = 0
    for column in range(WIDTH):
        row = 0
        while row < options:
            decisions = sources[turn % len(sources)]
            # An episode's first decision is often its most extreme.
            decision = decisions[0 if row == 0 and column < 4 else int(rng.integers(len(decisions)))]
            count = min(decision.shape[1], _MOST_OF_ONE_DECISION, options - row)
            picked = np.sort(rng.permutation(decision.shape[1])[:count])
            table[:, row : row + count, column], labels[row : row + count, column] = decision[:, picked], row
            row, turn = row + count, turn + 1
    return ProbeStates(dict(zip(variables, table, strict=True)), labels)
