"""Scoring many policies on many episodes, shared out among workers.

A loss is a score with the sign that makes lower better. Work is simulation time in seconds as the task's cost model
predicts it, not as a clock measures it, so that budgets give the same results on every machine.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from formulasmith.evaluate.core.episodes import Episodes, Split
from formulasmith.evaluate.core.outcomes import Failures, Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.statistics import Criterion, Estimate, estimate
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Workers, start_workers
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.jit import require_jit
from formulasmith.formulas.program import whole_lanes
from formulasmith.formulas.simd import WIDTH

MOST_EPISODES = 1 << 18
"""The most episodes that one policy plays, however large the budget."""
_FEWEST_TO_COMPARE = 4
_POLICY_OVERHEAD = 1e-5
QUICK_EXACT = 0.03
"""The seconds up to which a score is always computed exactly. This covers every horizon that has a `best_possible`."""
_LONGEST_RANGE = 0.5
"""The most seconds that one policy should spend on one job's range of episodes."""


def _job(
    task: Task, policies: Sequence[Policy], episodes: Episodes | None, precision: str, reduce_variance: bool
) -> Outcomes:
    if episodes is None:
        return task.exact.outcomes(policies, precision)
    return task.play(policies, episodes, precision, reduce_variance)


def tidy_count(episodes: int) -> int:
    """Round a count up to whole SIMD lanes, unless episodes are so expensive that fewer than `WIDTH` are played."""
    return episodes if episodes < WIDTH else whole_lanes(episodes)


class Scorer:
    """Computes policies' losses on a task, and counts the work done. Use it in a `with` block to close its workers."""

    def __init__(
        self,
        task: Task,
        criterion: Criterion | None = None,
        workers: int | Workers | None = None,
        scheduler: Any = None,
    ) -> None:
        require_jit()
        self.task = task
        self.criterion = criterion or Criterion()
        self.sign = task.objective.sign
        self.double_cost = task.cost(None, "double") / task.cost()
        self.workers = workers if isinstance(workers, Workers) else start_workers(task, workers, scheduler)
        self.exact_cost = task.exact.cost if self.criterion.kind == "mean" else math.inf
        self.work = 0.0
        """Rough seconds of simulation so far, from the task's cost model."""
        self.failures = Failures()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.workers.close()

    def expect(self, formula: Formula) -> None:
        """Give up exact scores if formulas like this one have none."""
        self.exact_cost = self.exact_cost if self.task.exact.covers(Policy(formula)) else math.inf

    def affords_exact(self, work: float = 0.0) -> bool:
        """Whether to report exact scores: always when they are quick, and otherwise if one costs at most `work`."""
        return self.exact_cost <= max(work / self.double_cost, QUICK_EXACT)

    def best_possible(self) -> float | None:
        return self.task.best_possible() if self.criterion.kind == "mean" else None

    @property
    def fewest_episodes(self) -> int:
        return max(self.task.batching.fewest, self.criterion.fewest_episodes)

    def affordable(
        self, seconds: float, policies: Sequence[Policy], precision: str, most: int = MOST_EPISODES
    ) -> int:
        """How many episodes all of `policies` can play in about `seconds` of work in total."""
        each = sum(self.task.cost(policy, precision) for policy in policies)
        return tidy_count(max(min(int(seconds / each), most), self.fewest_episodes, _FEWEST_TO_COMPARE))

    def episodes(self, seed: int, split: Split, count: int, first: int = 0) -> Episodes:
        """About `count` episodes from `first` on, or all of a split that is a fixed list."""
        sampling = self.task.sampling(split)
        if sampling.fixed:
            return Episodes(seed, split, 0, sampling.fixed)
        if (problems := sampling.problems) and count > problems:
            count -= count % problems
        return Episodes(seed, split, first, first + count)

    def losses(self, policies: Sequence[Policy], episodes: Episodes | None, precision: str) -> Outcomes:
        """The losses, with shape (policies, episodes). Without `episodes`, the exact expectation as one column."""
        count = episodes.length if episodes else 1
        failures: dict[int, str] = {}
        clusters = self.task.sampling(episodes.split).clusters(episodes) if episodes else None
        outcomes = Outcomes.blank(len(policies), count)._replace(failures=failures, clusters=clusters)
        if not policies:
            return outcomes
        if episodes:
            costs = np.array([self.task.cost(policy, precision) for policy in policies])
        else:
            factor = self.double_cost if precision == "double" else 1
            costs = np.full(len(policies), min(self.task.exact.cost, 1) * factor)
        # The padding models a fixed overhead, which makes a short range cost more for each episode.
        padding = 0.75 * self.task.batching.fewest if episodes else 0
        total = float(costs.sum()) * (count + padding) + len(policies) * _POLICY_OVERHEAD
        self.work += total
        jobs, reduce_variance = self._jobs(costs, count, total), self.criterion.kind == "mean"
        arguments = [
            (policies[rows], episodes and episodes.part(*part), precision, reduce_variance)
            for rows, part in jobs
        ]
        for (rows, part), result in zip(jobs, self.workers.map(_job, arguments), strict=True):
            np.multiply(result.values, self.sign, out=outcomes.values[rows, slice(*part)])
            outcomes.faults[rows] += result.faults
            for row, cause in result.failures.items():
                failures.setdefault(rows.start + row, cause)
        if failures:
            first = self.failures.first or f"Under {policies[min(failures)]}, {failures[min(failures)]}"
            self.failures = Failures(self.failures.total + len(failures), first)
        return outcomes

    def _jobs(self, costs: Array, count: int, total: float) -> list[tuple[slice, tuple[int, int]]]:
        """Divide the work into (policies, episode range) jobs: enough for all workers, and each worth sending."""
        workers, batching = self.workers, self.task.batching
        share = min(workers.longest_job, max(total / (4 * workers.count), workers.shortest_job))
        busy = (
            tidy_count(math.ceil(count * len(costs) / workers.count))
            if total > workers.shortest_job
            else count
        )
        length = max(tidy_count(int(share / costs.max())), min(8 * batching.fewest, busy))
        length = min(length, batching.at_once, tidy_count(math.ceil(_LONGEST_RANGE / costs.max())))
        length = max(length, batching.together)
        # The length is a power of two, so that the same ranges recur and are found in the task's cache.
        length = count if count <= length else 1 << (length.bit_length() - 1)
        shares = np.cumsum(costs * length + _POLICY_OVERHEAD) // share
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1).tolist(), len(costs)]
        return [
            (slice(*rows), (start, min(start + length, count)))
            for start in range(0, count, length)
            for rows in itertools.pairwise(cuts)
        ]

    def means(self, policies: Sequence[Policy], episodes: Episodes | None, precision: str) -> Array:
        """Each policy's loss under the criterion.

        It is infinite if the policy failed an episode, gave NaN or, unless it is a baseline, gave an infinite value.
        """
        rows = max(1, (1 << 20) // (episodes.length if episodes else 1))
        means = np.empty(len(policies))
        for start in range(0, len(policies), rows):
            scores = self.losses(policies[start : start + rows], episodes, precision)
            values = self.criterion.contributions(scores.values).mean(axis=1)
            sound = np.where(
                [bool(p.baseline) for p in policies[start : start + rows]],
                scores.defined,
                scores.finite,
            )
            means[start : start + rows] = np.where(sound, values, np.inf)
        return means

    def estimate(
        self, contributions: Array, clusters: Sequence[Array] | None, played: int | None = None
    ) -> Estimate:
        """The mean of the criterion's contributions, or of their paired differences, in the task's units.

        `played` is how many of the episodes they rest on, if not all.
        """
        if len(contributions) == 1 or clusters is None:
            return estimate(contributions.mean(keepdims=True)).times(self.sign)
        observations = self.criterion.observations(played or len(contributions))
        return estimate(contributions, clusters, observations).times(self.sign)
