"""Estimating past experiments' overall means, reward variances and effect sizes."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.past_tests.effects import Effects, Observed
from formulasmith.formulas.interpreter import Array

Variant = tuple[float, float, float, float]
"""Visitors, how many of their rewards were not zero, the rewards' sum, and the sum of their squares."""

_LARGEST_RELATIVE_EFFECT = 3.0
_KNOWN_NOISE = 1e9
"""Practically infinite degrees of freedom, used for clicks because their variance follows from their rate."""


class Fit(NamedTuple):
    """The fitted model of the past experiments. Each array but `variants` has one entry for each experiment.

    `variants` holds every `Variant` end to end, and an experiment has `sizes` of them from its entry in `starts` on.
    """

    reward_family: str
    variants: Array  # (4, variants)
    starts: Array
    sizes: Array
    mean: Array
    variance: Array
    """The variance of one visitor's reward."""
    paying: Array
    """The share of rewards that are not zero."""
    scale: Array
    """The unit of the effect size.

    It is p(1 − p) for clicks, so that sizes are in log-odds, the mean for revenue, and otherwise the standard
    deviation.
    """
    effects: Effects


def fit_tests(experiments: Sequence[Sequence[Variant]], family: str) -> Fit:
    """Fit the model to the experiments. `family` is "bernoulli", "revenue" or "gaussian"."""
    # Experiments are ordered by a hash of their numbers, so that neither names nor row order decide what is held out.
    tests = sorted(
        map(sorted, experiments),
        key=lambda test: hashlib.sha256(np.array(test, np.float32).tobytes()).digest(),
    )
    variants = np.array([variant for test in tests for variant in test]).T
    sizes = np.array([len(test) for test in tests])
    starts = np.cumsum(sizes) - sizes
    visitors, hits, total, squares = np.add.reduceat(variants, starts, axis=1)
    # Each experiment gets a prior of half a conversion at the average rate, so that its rate is never zero.
    usual = np.mean((hits + 0.5 / len(tests)) / (visitors + 1 / len(tests)))
    paying = (hits + 0.5) / (visitors + 0.5 / usual)
    if family == "bernoulli":
        mean, variance = paying, paying * (1 - paying)
        events, freedom = np.minimum(hits, visitors - hits), np.full(len(tests), _KNOWN_NOISE)
        scale, noise = (
            variance,
            np.where(events, hits * (visitors - hits) / (visitors * (visitors - 1)), variance),
        )
        unit = noise
    else:
        mean = np.where(hits, total / visitors, paying * total.sum() / hits.sum())
        within = squares - np.add.reduceat(variants[2] ** 2 / variants[0], starts)
        events, freedom = hits, visitors - sizes
        variance = np.where(hits, within / np.maximum(freedom, 1), paying * squares.sum() / hits.sum())
        noise = variance = np.maximum(variance, 1e-12 * (1 + mean * mean))
        mean = np.maximum(mean, 1e-3 * np.sqrt(variance / visitors)) if family == "revenue" else mean
        unit = scale = mean if family == "revenue" else np.sqrt(variance)
    # An experiment's first event only sets its mean, so the others must show the effect alone.
    unit = np.repeat(unit * np.sqrt(np.maximum(events - 1, 1) / np.maximum(events, 1)), sizes)
    gaps = (variants[2] / variants[0] - np.repeat(total / visitors, sizes)) / unit
    observed = Observed(starts, gaps, np.repeat(noise, sizes) / variants[0] / unit**2, freedom * (events > 1))
    largest = max(_LARGEST_RELATIVE_EFFECT, 3 * float(np.abs(gaps).max()) * (family == "gaussian"))
    return Fit(
        family,
        variants,
        starts,
        sizes,
        mean,
        variance,
        paying,
        scale,
        Effects(observed, visitors / sizes, largest),
    )


def drawn_centres(rng: np.random.Generator, fit: Fit, tests: Array, variants: Array, weight: Array) -> Array:
    """Draw each experiment's overall mean, around which its variants' true means lie, from its posterior.

    `variants` has shape (4, variants, experiments). However many visitors a variant has, it counts for at most `weight`
    of them, because its true mean differs from the experiment's.
    """
    visitors, _, total, _ = variants
    worth = 1 / (1 / visitors + 1 / weight)
    count, mean, variance = worth.sum(axis=0), fit.mean[tests], fit.variance[tests]
    # The weighted mean is applied as a shift of the fitted mean, which keeps the prior's part in that mean.
    centre = mean + (worth * total / visitors).sum(axis=0) / count - total.sum(axis=0) / visitors.sum(axis=0)
    if fit.reward_family == "gaussian":
        return np.asarray(rng.normal(centre, np.sqrt(variance / count)))
    if fit.reward_family == "revenue":
        spread = variance / (count * mean)
        return np.asarray(np.maximum(rng.gamma(np.maximum(centre, mean / 10) / spread, spread), mean / 100))
    low, high = mean / 100, 1 - (1 - mean) / 100
    centre = np.clip(centre, low, high)
    return np.asarray(np.clip(rng.beta(centre * count, (1 - centre) * count), low, high))
