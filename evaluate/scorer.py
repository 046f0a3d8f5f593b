"""Scoring many policies on many episodes, shared out among workers."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from formulasmith.evaluate.policies import Policy
from formulasmith.evaluate.statistics import Criterion, Estimate, estimate
from formulasmith.evaluate.task import Episodes, Scores, Split, Task
from formulasmith.evaluate.workers import start_workers
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import whole_lanes
from formulasmith.formulas.simd import WIDTH

MOST_EPISODES = 1 << 18
"""That a budget buys for one policy."""
_POLICY_OVERHEAD = 1e-5
QUICK_EXACT = 0.03
"""Seconds. It covers every horizon at which a table shows the floor."""
_LONGEST_RANGE = 0.5
"""Seconds for one policy."""


def _job(
    task: Task, policies: Sequence[Policy], episodes: Episodes | None, precision: str, smooth: bool
) -> Scores:
    if episodes is None:
        return task.exact(policies, precision)
    return task.play(policies, episodes, precision, smooth)


def tidy_count(episodes: int) -> int:
    """Whole lanes, unless episodes are so dear that only a few are played."""
    return episodes if episodes < WIDTH else whole_lanes(episodes)


class Scorer:
    """Gives losses: scores with the sign that makes lower better. Use it in a `with` block."""

    def __init__(
        self,
        task: Task,
        criterion: Criterion | None = None,
        workers: int | None = None,
        scheduler: Any = None,
    ) -> None:
        self.task = task
        self.criterion = criterion or Criterion()
        self.sign = 1 if task.lower_is_better else -1
        self.workers = start_workers(task, workers, scheduler)
        self.exact_cost = task.exact_cost if self.criterion.kind == "mean" else math.inf
        self.work = 0.0
        """Rough seconds of simulation so far, from the task's cost model."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.workers.close()

    def expect(self, formula: Formula) -> None:
        """Give up exact scores if formulas like this one have none."""
        self.exact_cost = self.exact_cost if self.task.has_exact(Policy(formula)) else math.inf

    def affords_exact(self, work: float = 0.0) -> bool:
        """Whether a reported figure is exact: always when that is quick, and else if it takes at most `work`."""
        return self.exact_cost <= max(work / self.task.double_cost, QUICK_EXACT)

    def best_possible(self) -> float | None:
        return self.task.best_possible() if self.criterion.kind == "mean" else None

    def cost(self, policy: Policy | None, precision: str) -> float:
        return self.task.cost_in_double(policy) if precision == "double" else self.task.cost(policy)

    @property
    def fewest_episodes(self) -> int:
        return max(self.task.fewest_episodes, self.criterion.fewest_episodes)

    def affordable(
        self, seconds: float, policies: Sequence[Policy], precision: str, most: int = MOST_EPISODES
    ) -> int:
        """How many episodes all of `policies` can play in about that much work."""
        each = sum(self.cost(policy, precision) for policy in policies)
        return tidy_count(max(min(int(seconds / each), most), self.fewest_episodes))

    def episodes(self, seed: int, split: Split, count: int, first: int = 0) -> Episodes:
        """About `count` episodes from `first` on, or all of a split that is a fixed list."""
        if fixed := self.task.fixed_episodes(split):
            return Episodes(seed, split, 0, fixed)
        if (problems := self.task.distinct_problems(split)) and count > problems:
            count -= count % problems
        return Episodes(seed, split, first, first + count)

    def losses(self, policies: Sequence[Policy], episodes: Episodes | None, precision: str) -> Scores:
        """One row a policy. Without `episodes`, the exact expectation as a single column."""
        count = episodes.length if episodes else 1
        values, faults = Scores.blank(len(policies), count)
        if not policies:
            return Scores(values, faults)
        if episodes:
            costs = np.array([self.cost(policy, precision) for policy in policies])
        else:
            factor = self.task.double_cost if precision == "double" else 1
            costs = np.full(len(policies), min(self.task.exact_cost, 1) * factor)
        # A short block costs more for each episode.
        padding = 0.75 * self.task.fewest_episodes if episodes else 0
        total = float(costs.sum()) * (count + padding) + len(policies) * _POLICY_OVERHEAD
        self.work += total
        jobs, smooth = self._jobs(costs, count, total), self.criterion.kind == "mean"
        arguments = [
            (policies[rows], episodes and episodes.part(*part), precision, smooth) for rows, part in jobs
        ]
        for (rows, part), result in zip(jobs, self.workers.map(_job, arguments), strict=True):
            np.multiply(result.values, self.sign, out=values[rows, slice(*part)])
            faults[rows] += result.faults
        return Scores(values, faults)

    def _jobs(self, costs: Array, count: int, total: float) -> list[tuple[slice, tuple[int, int]]]:
        """Groups of policies on ranges of episodes: enough to keep the workers busy, and each worth sending."""
        workers, task = self.workers, self.task
        share = min(workers.longest_job, max(total / (4 * workers.count), workers.shortest_job))
        busy = (
            tidy_count(math.ceil(count * len(costs) / workers.count))
            if total > workers.shortest_job
            else count
        )
        length = max(tidy_count(int(share / costs.max())), min(8 * task.fewest_episodes, busy))
        length = min(length, task.episodes_at_once, tidy_count(math.ceil(_LONGEST_RANGE / costs.max())))
        length = max(length, task.episodes_together)
        # A power of two, so that the same ranges come back and the task's cache holds them.
        length = count if count <= length else 1 << (length.bit_length() - 1)
        shares = np.cumsum(costs * length + _POLICY_OVERHEAD) // share
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1).tolist(), len(costs)]
        return [
            (slice(*rows), (start, min(start + length, count)))
            for start in range(0, count, length)
            for rows in itertools.pairwise(cuts)
        ]

    def means(self, policies: Sequence[Policy], episodes: Episodes | None, precision: str) -> Array:
        """Each policy's loss under the criterion; infinite if its formula was not always finite."""
        rows = max(1, (1 << 20) // (episodes.length if episodes else 1))
        means = np.empty(len(policies))
        for start in range(0, len(policies), rows):
            scores = self.losses(policies[start : start + rows], episodes, precision)
            values = self.criterion.contributions(scores.values).mean(axis=1)
            sound = np.where(
                [bool(p.baseline) for p in policies[start : start + rows]],
                scores.faults[:, 0] == 0,
                scores.finite,
            )
            means[start : start + rows] = np.where(sound, values, np.inf)
        return means

    def estimate(self, contributions: Array, episodes: Episodes, played: int | None = None) -> Estimate:
        """The mean of the criterion's contributions, or of their paired differences, in the task's units.

        `played` is how many of the episodes they rest on, if not all.
        """
        if len(contributions) == 1 or not self.task.is_sample(episodes.split):
            return estimate(contributions.mean(keepdims=True)).times(self.sign)
        observations = self.criterion.observations(played or len(contributions))
        return estimate(contributions, self.task.clusters(episodes), observations).times(self.sign)
