"""The survey record that a run stores for a simulator, and the seeds and instances of its episodes."""

from typing import Literal

import numpy as np
from pydantic import Field

from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.model import Model
from formulasmith.formulas.interpreter import Array

FEWEST_TO_HOLD_OUT = 6
SEED_WORDS = 4
"""The integers in an episode's seed: three for the generator's state, and one for the baseline that picks at random."""


def seeds_of(episodes: Episodes) -> Array:
    return episodes.drawn(
        256, lambda rng, numbers: rng.integers(-(1 << 63), 1 << 63, (len(numbers), SEED_WORDS))
    )


class Survey(Model):
    """What was learned about a simulator by trying it under its baselines, before any search."""

    fingerprint: str
    """A digest of the simulator's data and of one episode. It changes with a file or package that the simulator uses.
    """
    checksum: str
    """A digest of the episode's bytecode and exact data. It names the compiled form in the cache."""
    data_files: dict[str, str] = {}
    """A digest of each file that the simulator names or was seen to read."""
    instances: int = Field(ge=0)
    is_random: bool
    uses_values: bool
    per_option: tuple[str, ...]
    """The variables that differ between options."""
    finishing: tuple[str, ...] = Field(min_length=1)
    """The baselines and simple rules under which episodes ended.

    The first is the reference policy, which gives the fingerprint and the noise, and shows whether a failure is a
    formula's fault.
    """
    has_endless: bool
    """Whether an episode failed to end under some other rule."""
    most_decisions: int = Field(ge=0)
    slowest: float = Field(ge=0)
    """The processor seconds of the slowest episode in Python."""
    error_model: Literal["python", "numpy"] | None
    """numba's rule for division by zero in the compiled form, or None if the simulator runs in Python."""
    why_not_compiled: str
    noise: float = Field(ge=0)
    """The standard deviation of an episode's score as a share of the mean score, under the reference policy."""
    seconds: float = Field(gt=0)
    """The time of one episode, compiled if it can be, rounded to a power of two."""


def instances_of(split: Split, count: int) -> Array:
    """The indices of a split's instances: half for training, and a quarter each for validation and test."""
    if split == "all" or count < FEWEST_TO_HOLD_OUT:
        return np.arange(count)
    test, validation, train = np.split(
        np.random.default_rng(0).permutation(count), [max(count // 4, 2), count // 2]
    )
    return {"train": train, "validation": validation, "test": test}[split]
