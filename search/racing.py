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
"""A candidate goes on while it trails its rival by less than this many standard errors."""
_EXACT_LENIENCY = 2
"""It and the surviving share are this much larger before an exact score, which is cheap and leaves no doubt."""
_FEW = 10
"""The share is of at least this many candidates."""


class Record(NamedTuple):
    """How a formula did on the whole course."""

    loss: float
    episodes: Array
    """Its losses on the episodes of the stages before the last."""


class Course:
    """The episodes on which one round of candidates is compared. The last stage is exact where that is cheap."""

    def __init__(self, scorer: Scorer, episodes: Episodes, exact: bool, surviving_share: float) -> None:
        self.scorer, self.episodes, self.exact = scorer, episodes, exact
        self._surviving_share = surviving_share
        length = int(scorer.exact_cost / scorer.task.cost()) if exact else episodes.length
        self.checkpoints: list[int] = []
        while (length := length // GROWTH) >= scorer.fewest_episodes:
            self.checkpoints.insert(0, tidy_count(length))

    def score(self, formulas: Sequence[Formula]) -> dict[Formula, Record]:
        return self.race(formulas, [None] * len(formulas))

    def race(
        self, formulas: Sequence[Formula], rivals: Sequence[tuple[Record, float] | None]
    ) -> dict[Formula, Record]:
        """The records of those that stayed finite and kept up.

        Each comes with the record that it must beat and a handicap on its loss, or None to be scored in full.
        """
        criterion, leniency = self.scorer.criterion, _EXACT_LENIENCY if self.exact else 1
        policies = [Policy(formula) for formula in formulas]
        alive, losses = np.arange(len(formulas)), np.empty((len(formulas), 0))
        for stop in self.checkpoints:
            scores = self.scorer.losses(
                [policies[i] for i in alive], self.episodes.part(losses.shape[1], stop), PRECISION
            )
            alive, losses = alive[scores.finite], np.hstack([losses, scores.values])[scores.finite]
            entries = [(row, rival) for row, i in enumerate(alive.tolist()) if (rival := rivals[i])]
            if not entries:
                continue
            rows = np.array([row for row, _ in entries])
            gaps = criterion.contributions(losses[rows])
            gaps -= criterion.contributions(np.array([record.episodes[:stop] for _, (record, _) in entries]))
            lag = gaps.mean(axis=1) + np.array([handicap for _, (_, handicap) in entries])
            runs = gaps.reshape(len(gaps), -1, self.scorer.task.sampling("train").run).mean(axis=2)
            spread = runs.std(axis=1, ddof=1) / math.sqrt(runs.shape[1])
            # A candidate that has made all of its rival's choices so far has nothing to show.
            lag = np.where(
                spread > 0, lag / np.where(spread > 0, spread, 1), np.where(lag < 0, -np.inf, np.inf)
            )
            most = max(
                math.ceil(leniency * self._surviving_share * len(rows)),
                math.floor(_FEW * self._surviving_share),
            )
            keeps_up = (lag < leniency * PATIENCE) & (lag.argsort(kind="stable").argsort() < most)
            kept = np.ones(len(alive), bool)
            kept[rows[~keeps_up]] = False
            alive, losses = alive[kept], losses[kept]
        last = None if self.exact else self.episodes.part(losses.shape[1], self.episodes.length)
        records = {}
        for start in range(0, len(alive), 64):
            rows = np.arange(start, min(start + 64, len(alive)))
            scores = self.scorer.losses([policies[i] for i in alive[rows]], last, PRECISION)
            whole = scores.values if self.exact else np.hstack([losses[rows], scores.values])
            for row, loss, finite in zip(
                rows, criterion.contributions(whole).mean(axis=1), scores.finite, strict=True
            ):
                if finite and math.isfinite(loss):
                    records[formulas[alive[row]]] = Record(float(loss), losses[row].astype(np.float32))
        return records
