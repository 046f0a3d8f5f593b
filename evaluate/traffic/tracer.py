"""Traffic weights period by period, and the scenarios on which `stress` tries them."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from formulasmith.evaluate.core.capabilities import Curves, Tracer
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.traffic import layout
from formulasmith.evaluate.traffic.episodes import tests_of
from formulasmith.formulas.interpreter import Array

if TYPE_CHECKING:
    from formulasmith.evaluate.core.task import Task
    from formulasmith.evaluate.traffic.problem import Traffic

_SHARES_AT_ONCE = 1 << 22
_WEEKDAY, _TREND = "rates that swing by 20% in a week", "rates that {} by 20% during the test"


class Course(NamedTuple):
    """Tests with one number of variants."""

    shares: Array  # (policies, periods, variants, tests)
    levels: Array  # (periods, tests): the factor on all means, or 0 once a test is over
    gaps: Array  # (variants, tests)
    facts: Array


class TrafficTracer(Tracer):
    step = "period"
    wrong = "ships a wrong variant"
    key = "The variant with the least expected loss is shipped."
    same_size = (_WEEKDAY, _TREND.format("rise"), _TREND.format("fall"))

    def __init__(self, task: "Traffic") -> None:
        self.task = task
        self.periods = math.ceil(task.periods[1] * task.length_factor)

    def courses(self, policies: Sequence[Policy], episodes: Episodes) -> Iterator[Course]:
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
                yield Course(trace[:, :, :-1], trace[0, :, -1] * playing, gaps, facts)

    def curves(self, policies: Sequence[Policy], episodes: Episodes) -> Curves:
        lost, best, reward = np.zeros((3, len(policies), self.periods))
        playing = np.zeros(self.periods)
        for shares, levels, gaps, facts in self.courses(policies, episodes):
            present = np.where(np.arange(self.periods)[:, None] < self.task.joining, gaps[:-1].max(axis=0), 0)
            mean_gap = np.einsum("ptke,ke->pte", shares, gaps)
            lost += ((present - mean_gap) * levels * facts[layout.VISITORS]).sum(axis=2, dtype=float)
            best += np.einsum("ptke,ke,te->pt", shares, gaps == 0, levels > 0, dtype=float)
            reward += ((facts[layout.BEST_MEAN] + mean_gap) * levels).sum(axis=2, dtype=float)
            playing += (levels > 0).sum(axis=1)
        playing = np.maximum(playing, 1)
        return Curves(lost.cumsum(axis=1) / episodes.length, best / playing, reward / playing)

    def stressed(self, policy: Policy, episodes: Episodes, precision: str) -> Outcomes:
        return self.task.play([policy], episodes, precision, False)

    def standard_policy(self) -> Policy:
        return self.task.policy("thompson")

    def scenarios(self) -> "dict[str, Task]":
        """Each changes one thing. The planned length and the prior stay, as they do in an export."""
        task, longest = self.task, self.periods
        changes: dict[str, dict[str, float]] = {}
        if task.variants.reward_family != "gaussian":
            changes["half the rate"] = {"rate_factor": task.rate_factor / 2}
            changes["five times the rate"] = {"rate_factor": task.rate_factor * 5}
        changes |= {
            "a tenth of the traffic": {"traffic_factor": task.traffic_factor / 10},
            "ten times the traffic": {"traffic_factor": task.traffic_factor * 10},
            "gaps a third as wide": {"gap_factor": task.gap_factor / 3},
            f"a stop after {math.ceil(longest / 2):,} periods": {"length_factor": task.length_factor / 2},
            f"a test that runs on for {3 * longest:,} periods": {"length_factor": task.length_factor * 3},
        }
        if task.periods[0] > 1:
            changes["a variant added halfway"] = {"late_variant": True}
        if (delay := task.delay + max(task.periods[0] // 7, 1)) < task.periods[0]:
            late = f"conversions {delay:,} period{'s' * (delay > 1)} late"
            changes[late] = {"delay": delay, "count_at_once": False}
            changes[f"{late} and visitors counted at once"] = {"delay": delay, "count_at_once": True}
        moving = ({"weekday": 0.2}, {"trend": 0.2}, {"trend": -0.2})
        changes |= dict(zip(self.same_size, moving, strict=True))
        return {"the problem as given": task} | {
            name: task.with_fields(**new) for name, new in changes.items()
        }
