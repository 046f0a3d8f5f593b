"""A hierarchical model of how much the variants of an experiment really differ.

Each experiment has its own effect size: the standard deviation of its variants' true means, in units of `Fit.scale`.
Across experiments, that size is zero or nearly so with some probability, and otherwise log-normal, with rare outliers
of any size. The hyperparameters are averaged over a grid by their posterior probability. Each experiment is one
observation, so a very large one determines its own size and no other's.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array

_STEP = 1.07
"""The ratio between neighbouring effect sizes on the grid."""
_NULL_SHARES = {0.3: 0.1, 0.5: 0.1, 0.7: 0.1, 0.8: 0.06, 0.9: 0.06, 0.95: 0.04, 0.98: 0.04}
"""Candidate shares of experiments whose effect is zero or nearly so, each with its prior probability."""
_NULL_SIZES = {0.0: 0.82, 0.04: 0.15, 0.12: 0.03}
"""Candidate sizes of those near-zero effects, relative to the others' median, each with its prior probability."""
_LOG_DEVIATIONS = {0.02: 0.4, 0.25: 0.2, 0.5: 0.2, 0.8: 0.1, 1.2: 0.1}
"""Candidate standard deviations of the log effect size, each with its prior probability.

These priors favour simple models, which therefore win where the data cannot decide.
"""
_OUTLIERS = 0.002
_MOST_FITTED = 2000
_CLEAR = np.log(10)
"""The log Bayes factor above which evidence counts as clear."""
_FEWEST_IN_A_CLASS = 3


class Observed(NamedTuple):
    """The variants of all experiments, end to end, each in units of its experiment's scale."""

    starts: Array
    means: Array
    noises: Array
    """The sampling variance of each mean."""
    freedom: Array
    """The degrees of freedom of each experiment's variance estimate, or 0 if the experiment is uninformative."""


class Effects:
    """The posterior of each experiment's effect size, on a grid of `sizes`."""

    def __init__(self, observed: Observed, visitors: Array, largest: float) -> None:
        """`visitors` is each experiment's mean per variant, and `largest` the greatest size that rewards allow."""
        self.observed, self._counts = observed, np.diff(observed.starts, append=len(observed.means))
        finest = max(float(np.sqrt(observed.noises.min())), 1e-7 * largest)
        smallest = min(finest, largest / 10) / 20
        self.sizes = np.r_[
            smallest / 50, np.geomspace(smallest, largest, int(np.log(largest / smallest) / np.log(_STEP)))
        ]
        priors, log_weights = _candidate_priors(self.sizes)
        # The experiments come in the order of their hashes, so the first are a fair sample.
        fitted = np.argsort(visitors[:_MOST_FITTED], kind="stable")
        self._fitted_likelihoods = self._likelihoods(np.arange(len(fitted)))
        likelihoods = self._fitted_likelihoods[fitted]
        log_likelihoods = np.log(likelihoods.astype(np.float32) @ priors.T.astype(np.float32))
        running = np.vstack([np.zeros(len(priors)), np.cumsum(log_likelihoods, axis=0, dtype=float)])
        ends = _classes(running, log_weights, visitors[fitted], 0, len(fitted))
        log_posteriors = np.diff(running[[0, *ends]], axis=0) + log_weights
        evidence = _log_sum(log_posteriors)
        self._priors = np.exp(log_posteriors - evidence[:, None]) @ priors
        self._class = np.searchsorted(visitors[fitted][np.array(ends[:-1], int)], visitors, side="right")
        self.differ = bool(evidence.sum() - np.log(likelihoods[:, 0] + 1e-300).sum() > _CLEAR)
        """Whether the variants differ by more than chance."""

    def _likelihoods(self, experiments: Array) -> Array:
        """The likelihood of each effect size, with shape (experiments, sizes) and each row scaled to a maximum of 1.

        The experiment's overall mean is integrated out.
        """
        counts = self._counts[experiments]
        starts = np.cumsum(counts) - counts
        places = np.repeat(self.observed.starts[experiments] - starts, counts) + np.arange(counts.sum())
        means, weights = (
            self.observed.means[places, None],
            1 / (self.observed.noises[places, None] + self.sizes**2),
        )
        precision = np.add.reduceat(weights, starts)
        gaps = means - np.repeat(np.add.reduceat(weights * means, starts) / precision, counts, axis=0)
        squares, freedom = (
            np.add.reduceat(weights * gaps * gaps, starts),
            self.observed.freedom[experiments, None],
        )
        # The likelihood is Student's t, because the variance is estimated.
        misfit = (freedom + counts[:, None] - 1) * np.log1p(squares / np.maximum(freedom, 1))
        logs = (np.add.reduceat(np.log(weights), starts) - np.log(precision) - misfit) / 2 * (freedom > 0)
        return np.exp(logs - logs.max(axis=1, keepdims=True))  # type: ignore[no-any-return]

    def draw(self, rng: np.random.Generator, experiments: Array) -> Array:
        """Draw an effect size for each of `experiments` from its posterior."""
        distinct, places = np.unique(experiments, return_inverse=True)
        is_fitted = distinct[-1] < _MOST_FITTED
        likelihoods = self._fitted_likelihoods[distinct] if is_fitted else self._likelihoods(distinct)
        chances = np.cumsum(likelihoods * self._priors[self._class[distinct]], axis=1)
        # Adding each row's number to its cumulative probabilities lets one binary search serve all rows.
        ladder = (chances / chances[:, -1:] + np.arange(len(distinct))[:, None]).ravel()
        found = np.searchsorted(ladder, places + rng.random(len(places))) - places * len(self.sizes)
        return self.sizes[np.clip(found, 0, len(self.sizes) - 1)]  # type: ignore[no-any-return]


def _candidate_priors(sizes: Array) -> tuple[Array, Array]:
    """Distributions over the sizes, one a row, and the logarithms of their prior probabilities."""
    logs, priors, weights = np.log(sizes[1:]), [], []
    for deviation, deviation_weight in _LOG_DEVIATIONS.items():
        medians = logs[:: max(int(deviation * 5), 1)]
        # A log-uniform prior on the median would put most of its mass on sizes too small to detect.
        median_weights = deviation_weight * np.exp(medians / 2) / np.exp(medians / 2).sum()
        large = _log_normal(logs, medians, deviation)
        priors.append(large)
        weights.append(median_weights * (1 - sum(_NULL_SHARES.values())))
        for ratio, ratio_weight in _NULL_SIZES.items():
            small = _log_normal(logs, medians + np.log(ratio), 0.1) if ratio else np.eye(1, len(sizes))
            for share, share_weight in _NULL_SHARES.items():
                priors.append(share * small + (1 - share) * large)
                weights.append(median_weights * ratio_weight * share_weight)
    return (1 - _OUTLIERS) * np.vstack(priors) + _OUTLIERS / len(sizes), np.log(np.concatenate(weights))


def _log_normal(logs: Array, medians: Array, deviation: float) -> Array:
    """Log-normal distributions on the grid, one row for each median. Column 0, for no effect, has no mass."""
    shapes = np.exp(-0.5 * ((logs - np.maximum(medians, logs[0])[:, None]) / deviation) ** 2)
    return np.c_[np.zeros(len(shapes)), shapes / shapes.sum(axis=1, keepdims=True)]  # type: ignore[no-any-return]


def _classes(running: Array, log_weights: Array, visitors: Array, start: int, stop: int) -> list[int]:
    """Divide the experiments, sorted by visitors, into classes with their own priors, and return where each ends.

    Teams give more visitors to smaller changes, so effect sizes may depend on traffic. `running` has each candidate
    prior's cumulative log-likelihood over the sorted experiments.
    """
    cuts = np.arange(start + _FEWEST_IN_A_CLASS, stop - _FEWEST_IN_A_CLASS + 1)
    rises = np.log(visitors[cuts] / visitors[cuts - 1])
    # The widest gaps in traffic are tried, and some evenly spaced places.
    cuts = np.union1d(cuts[np.argsort(rises)[-4:]], cuts[:: len(cuts) // 8 + 1])
    cuts = cuts[visitors[cuts] > visitors[cuts - 1]]
    if not len(cuts):
        return [stop]
    apart = _log_sum(running[cuts] - running[start] + log_weights) + _log_sum(
        running[stop] - running[cuts] + log_weights
    )
    if apart.max() - _log_sum(running[stop] - running[start] + log_weights) < _CLEAR:
        return [stop]
    cut = int(cuts[apart.argmax()])
    return _classes(running, log_weights, visitors, start, cut) + _classes(
        running, log_weights, visitors, cut, stop
    )


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=-1)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))  # type: ignore[no-any-return]
