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
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import whole_lanes
from formulasmith.formulas.simd import WIDTH

_POLICY_OVERHEAD = 1e-5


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
        self.work = 0.0
        """Rough seconds of simulation so far, from the task's cost model."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.workers.close()

    @property
    def exact_cost(self) -> float:
        return self.task.exact_cost if self.criterion.kind == "mean" else math.inf

    def best_possible(self) -> float | None:
        return self.task.best_possible() if self.criterion.kind == "mean" else None

    def cost(self, policy: Policy | None, precision: str) -> float:
        return self.task.cost(policy) * (self.task.double_cost if precision == "double" else 1)

    @property
    def fewest_episodes(self) -> int:
        return max(self.task.fewest_episodes, self.criterion.fewest_episodes)

    def affordable(
        self, seconds: float, policies: Sequence[Policy], precision: str, most: int = 1 << 18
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
        values, faults = Scores.blank(len(policies), episodes.length if episodes else 1)
        if not policies:
            return Scores(values, faults)
        if episodes is None:
            costs = [
                min(self.task.exact_cost, 1) * (self.task.double_cost if precision == "double" else 1)
            ] * len(policies)
            count = 1
        else:
            costs, count = [self.cost(policy, precision) for policy in policies], episodes.length
        # A short block costs more for each episode.
        total = (
            sum(costs) * (count + (0.75 * self.task.fewest_episodes if episodes else 0))
            + len(policies) * _POLICY_OVERHEAD
        )
        self.work += total
        share = min(
            self.workers.longest_job, max(total / (4 * self.workers.count), self.workers.shortest_job)
        )

        ranges: list[Episodes | None] = [None]
        if episodes is not None:
            busy = tidy_count(math.ceil(count * len(policies) / self.workers.count))
            busy = busy if total > self.workers.shortest_job else count
            length = max(tidy_count(int(share / max(costs))), min(8 * self.task.fewest_episodes, busy))
            length = min(length, self.task.episodes_at_once, tidy_count(math.ceil(0.5 / max(costs))))
            # A power of two, so that the same ranges come back and the task's cache holds them.
            count = min(count, 1 << (length.bit_length() - 1)) if count > length else count
            starts = range(episodes.start, episodes.stop, count)
            ranges = [episodes._replace(start=i, stop=min(i + count, episodes.stop)) for i in starts]
        work = np.cumsum(np.array(costs) * count + _POLICY_OVERHEAD) // share
        cuts = [0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), len(policies)]
        groups = [slice(*pair) for pair in itertools.pairwise(cuts)]

        smooth = self.criterion.kind == "mean"
        jobs = [(policies[group], part, precision, smooth) for part in ranges for group in groups]
        results = self.workers.map(_job, jobs)
        for (index, group), result in zip(
            itertools.product(range(len(ranges)), groups), results, strict=True
        ):
            np.multiply(result.values, self.sign, out=values[group, index * count : (index + 1) * count])
            faults[group] += result.faults
        return Scores(values, faults)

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

    def estimate(self, losses: Array, split: Split, minus: Array | None = None) -> Estimate:
        """The criterion of one row of losses, or its paired difference from another, in the task's units."""
        if minus is None:
            values = self.criterion.contributions(losses)
        else:
            common = min(len(losses), len(minus))
            values = self.criterion.contributions(losses[:common]) - self.criterion.contributions(
                minus[:common]
            )
        if self.task.fixed_episodes(split):
            values = values.mean(keepdims=True)
        return estimate(values, self.task.distinct_problems(split)).times(self.sign)
