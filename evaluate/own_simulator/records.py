"""What is learned about a simulator by running it. A run stores this."""

from typing import Literal

import numpy as np
from pydantic import Field

from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.model import Model
from formulasmith.formulas.interpreter import Array

FEWEST_TO_HOLD_OUT = 6
SEED_WORDS = 4
"""Three for the generator's state, and one for the baseline that picks at random."""


def seeds_of(episodes: Episodes) -> Array:
    return episodes.drawn(
        256, lambda rng, numbers: rng.integers(-(1 << 63), 1 << 63, (len(numbers), SEED_WORDS))
    )


class Survey(Model):
    fingerprint: str
    """Of the simulator's data and of one episode. It changes with a file or package that the simulator uses."""
    checksum: str
    """Of its bytecode and its exact data, which name its compiled form."""
    instances: int = Field(ge=0)
    is_random: bool
    uses_values: bool
    per_option: tuple[str, ...]
    """The variables that differ between options."""
    finishing: tuple[str, ...] = Field(min_length=1)
    """The baselines and simple rules under which its episodes ended. The first is the reference."""
    has_endless: bool
    """Whether an episode did not end under one of the others."""
    most_decisions: int = Field(ge=0)
    slowest: float = Field(ge=0)
    """Seconds for an episode in Python."""
    error_model: Literal["python", "numpy"] | None
    """numba's rule for dividing by zero with which it compiled, or None if it did not."""
    why_not_compiled: str
    noise: float = Field(ge=0)
    """An episode's deviation as a share of the mean score, under the reference."""
    seconds: float = Field(gt=0)
    """For an episode as it is played, to the nearest power of two."""


def instances_of(split: Split, count: int) -> Array:
    """The places of a split's instances: a half to train on, and a quarter each to choose on and to report on."""
    if split == "all" or count < FEWEST_TO_HOLD_OUT:
        return np.arange(count)
    test, validation, train = np.split(
        np.random.default_rng(0).permutation(count), [max(count // 4, 2), count // 2]
    )
    return {"train": train, "validation": validation, "test": test}[split]
