"""How much the variants of an experiment really differ.

Each experiment has its own effect size: the deviation of its variants' true means, in units of a scale such as its
rate. Over experiments, that size is nothing or nearly so with some probability, and otherwise log-normal, with
rare outliers of any size. The parameters are averaged over a grid by their likelihood. Each experiment is one
observation, so a giant one pins down its own size and no other's.
"""

from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array

_STEP = 1.07
"""From one size of the grid to the next."""
_NULL_SHARES = {0.3: 0.1, 0.5: 0.1, 0.7: 0.1, 0.8: 0.06, 0.9: 0.06, 0.95: 0.04, 0.98: 0.04}
_NULL_SIZES = {0.0: 0.82, 0.04: 0.15, 0.12: 0.03}
"""Of an effect that is nothing or nearly so, as a share of the others' median."""
_LOG_DEVIATIONS = {0.02: 0.4, 0.25: 0.2, 0.5: 0.2, 0.8: 0.1, 1.2: 0.1}
"""Here and above, each has its prior probability. What the data cannot tell apart is taken as simple."""
_OUTLIERS = 0.002
_MOST_FITTED = 2000
_CLEAR = np.log(10)
"""The Bayes factor from which the data are taken to show something."""
_FEWEST_IN_A_CLASS = 3


class Observed(NamedTuple):
    """The variants of all experiments, end to end, each in units of its experiment's scale."""

    starts: Array
    means: Array
    noises: Array
    """The sampling variance of each mean."""
    freedom: Array
    """For each experiment, how many observations its noise was estimated from. 0 if it says nothing."""


class Effects:
    def __init__(self, observed: Observed, visitors: Array, largest: float) -> None:
        """`visitors` is for each experiment, and `largest` the greatest size that the rewards allow."""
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
        """Of each size, with the experiment's own mean integrated out. Each row's largest is 1."""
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
        # Student's form, because the noise is an estimate.
        misfit = (freedom + counts[:, None] - 1) * np.log1p(squares / np.maximum(freedom, 1))
        logs = (np.add.reduceat(np.log(weights), starts) - np.log(precision) - misfit) / 2 * (freedom > 0)
        return np.exp(logs - logs.max(axis=1, keepdims=True))  # type: ignore[no-any-return]

    def draw(self, rng: np.random.Generator, experiments: Array) -> Array:
        """A size for each, from its posterior."""
        distinct, places = np.unique(experiments, return_inverse=True)
        is_fitted = distinct[-1] < _MOST_FITTED
        likelihoods = self._fitted_likelihoods[distinct] if is_fitted else self._likelihoods(distinct)
        chances = np.cumsum(likelihoods * self._priors[self._class[distinct]], axis=1)
        # With each row's number added, one search serves all rows.
        ladder = (chances / chances[:, -1:] + np.arange(len(distinct))[:, None]).ravel()
        found = np.searchsorted(ladder, places + rng.random(len(places))) - places * len(self.sizes)
        return self.sizes[np.clip(found, 0, len(self.sizes) - 1)]  # type: ignore[no-any-return]


def _candidate_priors(sizes: Array) -> tuple[Array, Array]:
    """Distributions over the sizes, one a row, and the logarithms of their prior probabilities."""
    logs, priors, weights = np.log(sizes[1:]), [], []
    for deviation, deviation_weight in _LOG_DEVIATIONS.items():
        medians = logs[:: max(int(deviation * 5), 1)]
        # Even in the logarithm, the median's prior would pile up on sizes too small to see.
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
    """One row a median. The first column is for the size that stands for nothing."""
    shapes = np.exp(-0.5 * ((logs - np.maximum(medians, logs[0])[:, None]) / deviation) ** 2)
    return np.c_[np.zeros(len(shapes)), shapes / shapes.sum(axis=1, keepdims=True)]  # type: ignore[no-any-return]


def _classes(running: Array, log_weights: Array, visitors: Array, start: int, stop: int) -> list[int]:
    """Where classes of experiments end. Teams give more visitors to smaller changes, so the prior may depend on them.

    `running` has the cumulative log-likelihood of each prior, over the experiments in order of their visitors.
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
