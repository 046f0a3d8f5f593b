"""Probes: sample states on which formulas are screened and compared without playing an episode."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.simd import WIDTH

EDGE_ROWS = 6
"""How many of the probes' first rows may hold extreme states. The other rows hold typical ones."""
_MOST_OF_ONE_DECISION = 32
ActsOn = Literal["order", "gaps", "values"]
"""What a problem's choices depend on: the order of a formula's values, their differences, or the values themselves."""


class ProbeStates(NamedTuple):
    """A table of probes. Each entry is one option's state, and options are compared within a column."""

    states: dict[str, Array]
    """Each variable's values, with shape (options, 16)."""
    decisions: Array | None = None
    """For recorded states, a label of the decision that each entry comes from. If None, each column is one decision."""
    acts_on: ActsOn = "order"


def spread_counts(rng: np.random.Generator, shape: tuple[int, int], most: Array) -> Array:
    """Counts drawn log-uniformly from 1 to each column's `most`. The edge rows hold those two extremes."""
    spread = rng.random(shape)
    spread[: EDGE_ROWS // 2], spread[EDGE_ROWS // 2 : EDGE_ROWS] = 0, 1
    return np.round(most**spread)


def recorded_probes(
    variables: Sequence[str], sources: Sequence[Sequence[Array]], options: int, seed: int
) -> ProbeStates:
    """Probes sampled from recorded decisions, taking from each policy's list in `sources` in turn.

    A decision is an array with shape (variables, its options).
    """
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
