"""Racing candidates on common episodes, in growing stages."""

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
"""A candidate goes on while it trails its incumbent by less than this many standard errors."""
SURVIVING_SHARE = 0.25
"""At most this share goes on at each stage, so that near-twins cannot eat the budget."""
_EXACT_LENIENCY = 2
"""Both are this much larger before an exact score, which is cheap and leaves no doubt."""
_FEW = 10
"""The share is of at least this many candidates."""
_BATCHES = 64
"""A stage's episodes are kept as at most this many batch means, which are enough for a paired error."""


class Fitness(NamedTuple):
    """How a formula did on a whole schedule."""

    loss: float
    stages: bytes
    """For each stage before the last, the batch means of its loss, in single precision."""


class Incumbent(NamedTuple):
    """What a candidate must keep up with."""

    fitness: Fitness
    handicap: float = 0.0
    """Added to the candidate's loss, for being larger."""


class Schedule:
    """The episodes on which one round's candidates are compared. The last stage is exact where that is cheap."""

    def __init__(self, scorer: Scorer, episodes: Episodes, exact: bool) -> None:
        self.scorer, self.episodes, self.exact = scorer, episodes, exact
        self._leniency = _EXACT_LENIENCY if exact else 1
        length = int(scorer.exact_cost / scorer.task.cost()) if exact else episodes.length
        self.stops: list[int] = []
        """The number of episodes after which each stage but the last ends."""
        while (length := length // GROWTH) >= scorer.fewest_episodes:
            self.stops.insert(0, tidy_count(length))

    def score(self, formulas: Sequence[Formula]) -> dict[Formula, Fitness]:
        return self.race(formulas, [None] * len(formulas))

    def race(
        self, formulas: Sequence[Formula], incumbents: Sequence[Incumbent | None]
    ) -> dict[Formula, Fitness]:
        """The fitness of those that stayed finite and kept up. One without an incumbent is scored in full."""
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
        """Weighted so that their mean is that of all the episodes, although the batches may differ by one."""
        count = losses.shape[1]
        batches = min(count, _BATCHES)
        if not len(losses):
            return np.empty((0, batches), np.float32)
        sums = np.add.reduceat(
            self.scorer.criterion.contributions(losses), np.arange(batches) * count // batches, axis=1
        )
        return np.array(sums * (batches / count), np.float32)

    def _keep_up(self, means: Array, incumbents: Sequence[Incumbent | None], offset: int) -> Array:
        kept, batches = np.ones(len(means), bool), means.shape[1]
        raced = {row: incumbent for row, incumbent in enumerate(incumbents) if incumbent}
        if not raced:
            return kept
        theirs = b"".join(each.fitness.stages[4 * offset : 4 * (offset + batches)] for each in raced.values())
        gaps = means[list(raced)] - np.frombuffer(theirs, np.float32).reshape(-1, batches).astype(float)
        lag = gaps.mean(axis=1) + np.array([each.handicap for each in raced.values()])
        error = gaps.std(axis=1, ddof=1) / math.sqrt(batches)
        # A candidate that has made all of its incumbent's choices so far has nothing to show.
        lag = np.where(error > 0, lag / np.where(error > 0, error, 1), np.where(lag < 0, -np.inf, np.inf))
        most = max(
            math.ceil(self._leniency * SURVIVING_SHARE * len(raced)),
            math.floor(_FEW * SURVIVING_SHARE),
        )
        kept[list(raced)] = (lag < self._leniency * PATIENCE) & (lag.argsort(kind="stable").argsort() < most)
        return kept
