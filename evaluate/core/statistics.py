"""Means with cluster-robust standard errors, and criteria other than the mean."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from formulasmith.errors import FormulasmithError
from formulasmith.formulas.interpreter import Array


class Estimate(NamedTuple):
    value: float
    stderr: float
    low: float
    """`low` and `high` are the ends of a 95% confidence interval."""
    high: float

    def times(self, factor: float) -> Estimate:
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(self.value * factor + 0.0, self.stderr * abs(factor), low, high)


def estimate(values: Array, clusters: Sequence[Array] = (), observations: float = math.inf) -> Estimate:
    """The mean of `values`, one for each episode, with its standard error and a Student's t interval.

    Each array in `clusters` labels the episodes, and those with the same label count as one observation. `observations`
    limits the sample size for the degrees of freedom, for a statistic that rests on only some values.
    """
    mean = float(values.mean())
    if len(values) == 1 or (values[0] == values[-1] and values.min() == values.max()):
        return Estimate(mean, 0.0, mean, mean)
    residuals = values - mean
    sums: list[Array] = [np.bincount(labels, residuals)[np.bincount(labels) > 0] for labels in clusters]
    ways = [(labels, found) for labels, found in zip(clusters, sums, strict=True) if len(found) > 1]
    sums = [found for _, found in ways] or [residuals]
    variance = sum(map(_variance, sums))
    if len(ways) > 1:
        # Cameron, Gelbach and Miller (2011): what all ways of clustering share has been counted once for each.
        cells = np.unique([labels for labels, _ in ways], axis=1, return_inverse=True)[1]
        shared = _variance(np.bincount(cells.ravel(), residuals))
        variance = max(variance - (len(ways) - 1) * shared, *map(_variance, sums))
    stderr = math.sqrt(variance) / len(values)
    reach = float(stdtrit(min(observations, *map(len, sums)) - 1, 0.975)) * stderr
    return Estimate(mean, stderr, mean - reach, mean + reach)


def _variance(sums: Array) -> float:
    return float(np.einsum("i,i", sums, sums)) * len(sums) / (len(sums) - 1)


class Criterion(NamedTuple):
    """The statistic that is minimised: the mean loss, a quantile of it, or its mean beyond that quantile (CVaR)."""

    kind: str = "mean"
    level: float = 0.0

    @staticmethod
    def read(text: str) -> Criterion:
        match = re.fullmatch(r"mean|(cvar|quantile)(?:[(:=](0?\.\d+)\)?)?", text.lower().replace(" ", ""))
        if match is None or (match[2] and not 0.5 <= float(match[2]) <= 0.999):
            raise FormulasmithError(
                f"Cannot read the criterion {text[:40]!r}. "
                "Use mean, cvar(0.95) or quantile(0.95), with a level from 0.5 to 0.999."
            )
        return Criterion(match[1], float(match[2] or 0.95)) if match[1] else Criterion()

    def __str__(self) -> str:
        return self.kind if self.kind == "mean" else f"{self.kind}({self.level})"

    @property
    def fewest_episodes(self) -> int:
        """The fewest episodes on which to compare policies. For a quantile or CVaR, 16 of them lie in the tail."""
        return 1 if self.kind == "mean" else math.ceil(16 / (1 - self.level))

    def observations(self, episodes: int) -> float:
        """How many of the episodes the standard error rests on: all for the mean, and otherwise those in the tail."""
        return episodes if self.kind == "mean" else max(episodes * (1 - self.level), 2)

    def require_enough(self, episodes: int) -> None:
        if self.kind != "mean" and episodes < (least := math.ceil(5 / (1 - self.level) - 1e-9)):
            raise FormulasmithError(
                f"{self} rests on the worst {1 - self.level:.3g} of the episodes, and {episodes:,} leave too few "
                f"there to measure. Use at least {least:,} episodes."
            )

    def contributions(self, losses: Array) -> Array:
        """One number an episode, whose mean is the criterion and whose spread gives its error.

        These are the statistic's influence values, so paired tests work as they do for the mean.
        """
        if self.kind == "mean":
            return losses
        tail = 1 - self.level
        reach = min(tail / 2, 2 * math.sqrt(tail / losses.shape[-1]))
        levels = [self.level - reach, self.level, self.level + reach]
        below, quantile, above = np.quantile(losses, levels, axis=-1, keepdims=True, method="inverted_cdf")
        if self.kind == "cvar":
            return quantile + np.maximum(losses - quantile, 0) / tail  # type: ignore[no-any-return]
        beyond = losses > quantile
        spacing = (above - below) / (2 * reach)
        return quantile + (beyond - beyond.mean(axis=-1, keepdims=True)) * spacing  # type: ignore[no-any-return]
