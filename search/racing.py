"""Racing candidates with common random numbers, in stages of more and more episodes.

Each candidate is compared with an *incumbent* from the population, and is dropped at the first stage at which it
falls behind. A candidate that completes every stage has a *full score*.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.scorer import Scorer, tidy_count
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array

PRECISION = "single"
GROWTH = 4
PATIENCE = 0.7
"""A candidate stays in the race while it trails its incumbent by less than this many standard errors."""
SURVIVING_SHARE = 0.25
"""At most this share of the candidates survives a stage, so that near-duplicates cannot use up the budget."""
_EXACT_LENIENCY = 2
"""The factor on PATIENCE and SURVIVING_SHARE when the last stage is an exact score, which is cheap and noiseless."""
_FEW = 10
"""SURVIVING_SHARE is applied to at least this many candidates, so that a small race can have several survivors."""
_BATCHES = 64
"""A stage's losses are stored as at most this many batch means, which suffice for a paired standard error."""


class Fitness(NamedTuple):
    """A formula's results over a whole racing schedule."""

    loss: float
    stages: bytes
    """For each stage before the last, the batch means of its loss, in single precision."""


class Incumbent(NamedTuple):
    """The results that a candidate is raced against."""

    fitness: Fitness
    handicap: float = 0.0
    """The size penalty for the candidate's extra nodes, which is added to its loss."""


class Schedule:
    """A racing schedule: the episodes on which one round's candidates are compared, and its stages.

    If `exact`, the last stage computes the expected loss instead of playing episodes.
    """

    def __init__(self, scorer: Scorer, episodes: Episodes, exact: bool) -> None:
        self.scorer, self.episodes, self.exact = scorer, episodes, exact
        self._leniency = _EXACT_LENIENCY if exact else 1
        length = int(scorer.exact_cost / scorer.task.cost()) if exact else episodes.length
        self.stops: list[int] = []
        """The number of episodes after which each stage but the last ends."""
        while (length := length // GROWTH) >= scorer.fewest_episodes:
            self.stops.insert(0, tidy_count(length))

    def score(self, formulas: Sequence[Formula]) -> dict[Formula, Fitness]:
        """The full score of each formula that stays finite. None is dropped for being behind."""
        return self.race(formulas, [None] * len(formulas))

    def race(
        self, formulas: Sequence[Formula], incumbents: Sequence[Incumbent | None]
    ) -> dict[Formula, Fitness]:
        """The fitness of each formula that stays finite and keeps up. One without an incumbent is scored in full."""
        policies = [Policy(formula) for formula in formulas]
        alive, losses = np.arange(len(formulas)), np.empty((len(formulas), 0))
        stages = np.empty((len(formulas), 0), np.float32)
        for stop in self.stops:
            scores = self.scorer.losses(
                [policies[i] for i in alive], self.episodes.part(losses.shape[1], stop), PRECISION
            )
            losses = np.hstack([losses, scores.values])[scores.finite]
            alive, means = alive[scores.finite], self._batch_means(losses)
            kept = self._keep_up(means, [incumbents[i] for i in alive.tolist()], stages.shape[1])
            stages = np.hstack([stages[scores.finite], means])[kept]
            alive, losses = alive[kept], losses[kept]
        last = None if self.exact else self.episodes.part(losses.shape[1], self.episodes.length)
        found = {}
        for start in range(0, len(alive), 64):
            rows = np.arange(start, min(start + 64, len(alive)))
            scores = self.scorer.losses([policies[i] for i in alive[rows]], last, PRECISION)
            whole = scores.values if self.exact else np.hstack([losses[rows], scores.values])
            for row, loss, finite in zip(
                rows, self.scorer.criterion.contributions(whole).mean(axis=1), scores.finite, strict=True
            ):
                if finite and math.isfinite(loss):
                    found[formulas[alive[row]]] = Fitness(float(loss), stages[row].tobytes())
        return found

    def _batch_means(self, losses: Array) -> Array:
        """Reduce losses of shape (formulas, episodes) to batch means of shape (formulas, batches).

        They are weighted so that their mean is that of all the episodes, although batch sizes may differ by one.
        """
        count = losses.shape[1]
        batches = min(count, _BATCHES)
        if not len(losses):
            return np.empty((0, batches), np.float32)
        sums = np.add.reduceat(
            self.scorer.criterion.contributions(losses), np.arange(batches) * count // batches, axis=1
        )
        largest = np.finfo(np.float32).max
        return np.array(np.clip(sums * (batches / count), -largest, largest), np.float32)

    def _keep_up(self, means: Array, incumbents: Sequence[Incumbent | None], offset: int) -> Array:
        """A mask of the candidates that survive this stage. `offset` counts the batch means of the earlier stages."""
        kept, batches = np.ones(len(means), bool), means.shape[1]
        raced = {row: incumbent for row, incumbent in enumerate(incumbents) if incumbent}
        if not raced:
            return kept
        theirs = b"".join(each.fitness.stages[4 * offset : 4 * (offset + batches)] for each in raced.values())
        gaps = means[list(raced)] - np.frombuffer(theirs, np.float32).reshape(-1, batches).astype(float)
        lag = gaps.mean(axis=1) + np.array([each.handicap for each in raced.values()])
        error = gaps.std(axis=1, ddof=1) / math.sqrt(batches)
        # A zero error usually means the same choices as the incumbent, so the candidate stays only if it is ahead.
        lag = np.where(error > 0, lag / np.where(error > 0, error, 1), np.where(lag < 0, -np.inf, np.inf))
        most = max(
            math.ceil(self._leniency * SURVIVING_SHARE * len(raced)),
            math.floor(_FEW * SURVIVING_SHARE),
        )
        kept[list(raced)] = (lag < self._leniency * PATIENCE) & (lag.argsort(kind="stable").argsort() < most)
        return kept
