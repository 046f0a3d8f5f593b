"""How much a problem's variants differ, in a form that holds at other rates and that an export can carry."""

import functools
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.bandit.layout import FIELD_MEAN, FIELD_SCALE
from formulasmith.evaluate.bandit.task import BanditTask
from formulasmith.formulas.printing import rounded

_VARIANTS_DRAWN = 40_000
_STEP = 2.0
_SURPRISES = 0.01
"""The share of tests that are taken to have far larger effects than any seen, as when a variant is broken."""


class EffectPrior(NamedTuple):
    """The prior on a test's effect size, which is the standard deviation of its variants' true means.

    `export_estimates.Settings.effect_size` gives the unit.
    """

    size: float
    """The root mean square of the effect sizes."""
    sizes: tuple[tuple[float, float], ...]
    """Pairs of an effect size and the share of tests that have it."""
    deviation: float
    """The median standard deviation of a test's true means, in the units of a reward."""


@functools.lru_cache(maxsize=32)
def effect_prior(variants: BanditTask) -> EffectPrior:
    """Fit the prior to training episodes alone, by maximum likelihood on a grid of sizes (the EM algorithm)."""
    numbers, measured = np.arange(int(_VARIANTS_DRAWN / variants.typical_arms)), []
    for _, arms in variants.draw(np.random.default_rng(0), "train", numbers):
        means = arms[FIELD_MEAN]
        centre, variance = means.mean(axis=0), means.var(axis=0, ddof=1)
        unit = centre * (1 - centre) if variants.reward_family == "bernoulli" else centre
        unit = arms[FIELD_SCALE, 0] if variants.reward_family == "gaussian" else unit
        squares = variance / np.maximum(unit, 1e-100) ** 2
        measured.append([squares.clip(1e-18, 1e12), np.full(len(centre), len(means) - 1), variance])
    squares, freedom, variances = np.hstack(measured)
    size = float(np.sqrt(squares.mean()))
    sizes = size * _STEP ** np.arange(-6, 4)
    fits = -freedom[:, None] * (np.log(sizes) + squares[:, None] / (2 * sizes**2))
    likelihoods = np.exp(fits - fits.max(axis=1, keepdims=True)) + 1e-300
    shares = np.full(len(sizes), 1 / len(sizes))
    for _ in range(100):
        shares *= (1 / (likelihoods @ shares)) @ likelihoods / len(squares)
    prior = {one: share * (1 - _SURPRISES) for one, share in zip(sizes, shares, strict=True) if share > 0.002}
    surprises = np.geomspace(3 * max(prior), max(9 * max(prior), 1), 3)
    prior |= dict.fromkeys(surprises, _SURPRISES / len(surprises))
    return EffectPrior(
        rounded(size),
        tuple((rounded(float(one)), rounded(float(share))) for one, share in prior.items()),
        rounded(float(np.sqrt(np.median(variances)))),
    )
