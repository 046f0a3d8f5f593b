"""Converting work, in the cost model's seconds, to real time. This decides when to stop, never what is found."""

import math
import time
from typing import NamedTuple

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import ADD
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.simd import WIDTH
from formulasmith.search.evolution import opening_work
from formulasmith.search.finishing import finishing_work
from formulasmith.search.scales import first_stage_seconds
from formulasmith.search.screening import SEARCH_OPTIONS, thorough_states
from formulasmith.search.settings import Settings
from formulasmith.search.warming import shortened

_TRIAL_WORK = 0.004
_USUAL_SLOWNESS = 2.0
_FIXED_FINISH = 1.0
"""Seconds for loading sympy and screening the finalists."""
_MARGIN = 1.15
_GRACE, _NEVER_REFUSED = 2.0, 10.0
"""A search is refused only if it would overrun by more than `_GRACE` seconds and last over `_NEVER_REFUSED`."""
_MEANINGFUL_CANDIDATES, _STAGES_A_CANDIDATE = 300, 3


def slowness(task: Task) -> float:
    """The real seconds that one second of work takes on this machine, timed on a short version of the problem."""
    short = shortened(task.parts[0], _TRIAL_WORK)
    if task.batching.noise is not None:  # A user's simulator has a measured cost.
        return 1.4
    first, last = (Formula.of(short.search_variables[:3][place]) for place in (0, -1))
    policy, together = Policy(Formula.of(ADD, first, last)), short.batching.together
    if short.cost(policy) * together > 50 * _TRIAL_WORK:
        return _USUAL_SLOWNESS
    episodes = Episodes(0, "train", 0, together * min(math.ceil(_TRIAL_WORK / short.cost() / together), 64))
    times = []
    for _ in range(3):
        started = time.perf_counter()
        short.play([policy], episodes, "single", True)
        times.append(time.perf_counter() - started)
    return max(min(times) / (episodes.length * short.cost(policy)), _USUAL_SLOWNESS)


class Pace(NamedTuple):
    """Predicts how long the parts of a search take, in real seconds."""

    scorer: Scorer
    settings: Settings
    slowness: float

    def seconds(self, work: float, most_workers: int) -> float:
        return work * self.slowness / min(self.scorer.workers.count, most_workers)

    def finishing_seconds(self, searched: float) -> float:
        """The time that `finish` takes after `searched` work.

        Its minimum is a few episodes of each policy, which only a few workers can share.
        """
        least, whole = finishing_work(self.scorer, 0), finishing_work(self.scorer, searched)
        task = self.scorer.task
        screening = self.seconds(task.probing_cost(thorough_states(task, searched)) - task.probing_cost(0), 1)
        return (
            _FIXED_FINISH
            + screening
            + _MARGIN * (self.seconds(least, 4) + self.seconds(max(whole - least, 0), 64))
        )

    def least_seconds(self, candidates: int = 0) -> float:
        """The time for the first generation, `candidates` more candidates, and the finish."""
        opening = opening_work(self.scorer, self.settings)
        more = candidates * _STAGES_A_CANDIDATE * first_stage_seconds(self.scorer)
        probing = 2 * self.seconds(self.scorer.task.probing_cost(SEARCH_OPTIONS * WIDTH * 2), 1)
        searching = probing + self.seconds(opening, 4) + self.seconds(more, self.settings.width)
        return _MARGIN * searching + self.finishing_seconds(opening + more)

    def advice(self, limit: float) -> str:
        """Refuse a time limit that cannot be kept. Return a warning if it leaves little time to search, or else ""."""
        least, enough = self.least_seconds(), self.least_seconds(_MEANINGFUL_CANDIDATES)
        cheaper = f" {self.scorer.task.cheaper_way}".rstrip() * (enough > 60)
        if least > max(limit + _GRACE, _NEVER_REFUSED):
            raise FormulasmithError(
                f"This problem is too large to search in {limit:g} s. It needs --time {_up(least)} or more, "
                f"and about {_up(enough)} to try {_MEANINGFUL_CANDIDATES} formulas.{cheaper}"
            )
        if enough <= limit:
            return ""
        return (
            f"{limit:g} s is too short to get much beyond the baselines on this problem. "
            f"--time {_up(enough)} would try at least {_MEANINGFUL_CANDIDATES} evolved formulas.{cheaper}"
        )


def _up(seconds: float) -> str:
    """A time limit to suggest, with a margin because the next measurement of the machine's speed may differ."""
    return f"{math.ceil(rounded(1.2 * seconds, 2))}"
