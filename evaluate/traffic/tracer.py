"""The shares and the regret of traffic weights, period by period."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.core.capabilities import Curves, Tracer
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.traffic import layout
from formulasmith.evaluate.traffic.episodes import tests_of
from formulasmith.formulas.interpreter import Array
lazy from formulasmith.evaluate.traffic.problem import Traffic

_SHARES_AT_ONCE = 1 << 22


class ShareHistory(NamedTuple):
    """The shares that policies set in each period, for tests with the same number of variants."""

    shares: Array  # (policies, periods, variants, tests)
    levels: Array  # (periods, tests): the factor on all means, or 0 once a test is over
    gaps: Array  # (variants, tests)
    facts: Array


class TrafficTracer(Tracer):
    step = "period"

    def __init__(self, task: Traffic) -> None:
        self.task = task
        self.periods = math.ceil(task.periods[1] * task.length_factor)

    def histories(self, policies: Sequence[Policy], episodes: Episodes) -> Iterator[ShareHistory]:
        length = max(
            int(_SHARES_AT_ONCE / (len(policies) * self.periods * self.task.variants.typical_arms)), 16
        )
        for part in episodes.parts(length):
            for places, tests in tests_of(self.task, part):
                trace = np.zeros(
                    (len(policies), self.periods, len(tests.gaps) + 1, len(tests.keys[0])), np.float32
                )
                self.task.simulate(policies, [(np.arange(len(places)), tests)], "double", trace)
                trace, gaps, facts = (array[..., : len(places)] for array in (trace, *tests[:2]))
                playing = np.arange(self.periods)[:, None] < facts[layout.PERIODS]
                yield ShareHistory(trace[:, :, :-1], trace[0, :, -1] * playing, gaps, facts)

    def curves(self, policies: Sequence[Policy], episodes: Episodes) -> Curves:
        lost, best, reward = np.zeros((3, len(policies), self.periods))
        playing = np.zeros(self.periods)
        for shares, levels, gaps, facts in self.histories(policies, episodes):
            present = np.where(np.arange(self.periods)[:, None] < self.task.joining, gaps[:-1].max(axis=0), 0)
            mean_gap = np.einsum("ptke,ke->pte", shares, gaps)
            lost += ((present - mean_gap) * levels * facts[layout.VISITORS]).sum(axis=2, dtype=float)
            best += np.einsum("ptke,ke,te->pt", shares, gaps == 0, levels > 0, dtype=float)
            reward += ((facts[layout.BEST_MEAN] + mean_gap) * levels).sum(axis=2, dtype=float)
            playing += (levels > 0).sum(axis=1)
        playing = np.maximum(playing, 1)
        return Curves(lost.cumsum(axis=1) / episodes.length, best / playing, reward / playing)
