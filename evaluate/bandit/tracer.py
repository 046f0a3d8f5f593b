"""A bandit's regret and rewards, pull by pull."""

from collections.abc import Sequence

import numpy as np

from formulasmith.evaluate.bandit import layout
from formulasmith.evaluate.bandit.task import BanditTask, episode_groups
from formulasmith.evaluate.core.capabilities import Curves, Tracer
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy


class BanditTracer(Tracer):
    step = "pull"

    def __init__(self, task: BanditTask) -> None:
        self.task = task

    def curves(self, policies: Sequence[Policy], episodes: Episodes) -> Curves:
        task = self.task
        trace, ending = (
            np.zeros((len(policies), task.horizon[1], layout.TRACE_SUMS)),
            np.zeros(task.horizon[1] + 1),
        )
        for part in episodes.parts(task.batching.at_once):
            task.simulate(policies, part, "double", False, trace)
            for group in episode_groups(task, part):
                ending += np.bincount(group.lengths.astype(int), minlength=len(ending))
        playing = np.maximum(ending[::-1].cumsum()[::-1][1:], 1)
        return Curves(
            trace[..., layout.TRACE_REGRET].cumsum(axis=1) / episodes.length,
            trace[..., layout.TRACE_BEST_PULLS] / playing,
            trace[..., layout.TRACE_REWARD] / playing,
        )
