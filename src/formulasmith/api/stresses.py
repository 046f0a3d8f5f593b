"""`stress`: where a policy breaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formulasmith.api.rows import heading
from formulasmith.api.runs import Run
from formulasmith.api.subjects import Subject, subject
from formulasmith.api.tables import Table, Tabular, decimals, interval
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate import problems
from formulasmith.evaluate.core.capabilities import Tracer
from formulasmith.evaluate.core.episodes import Episodes, require_sampling
from formulasmith.evaluate.core.policies import GREEDY, Policy
from formulasmith.evaluate.core.statistics import Estimate, estimate
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Threads
from formulasmith.formulas.formula import Formula

SECONDS_A_SCENARIO = 0.5


class Outcome(NamedTuple):
    scenario: str
    policy: str
    regret: Estimate
    worst_5_percent: float
    """The 95th percentile of regret."""
    wrong_arm: float
    """The chance that the last pull, or the variant that is shipped, is not the best."""
    nan_share: float
    formula_minus_this: Estimate | None


@dataclass(frozen=True, repr=False)
class Stress(Tabular):
    problem: Task
    formula: Formula | None
    """None for a baseline that is not a formula."""
    outcomes: Sequence[Outcome]

    @property
    def _tracer(self) -> Tracer:
        return next(part.tracer for part in self.problem.parts if part.tracer)

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                name: value._asdict() if isinstance(value, Estimate) else value
                for name, value in outcome._asdict().items()
            }
            for outcome in self.outcomes
        ]

    def _by_scenario(self) -> list[list[Outcome]]:
        names = dict.fromkeys(outcome.scenario for outcome in self.outcomes)
        return [[outcome for outcome in self.outcomes if outcome.scenario == name] for name in names]

    @property
    def verdicts(self) -> list[str]:
        lines = []
        for ours, *rivals in self._by_scenario():
            best = min(rivals, key=lambda rival: rival.regret.value)
            safest = min(rivals, key=lambda rival: rival.worst_5_percent)
            if best.formula_minus_this and best.formula_minus_this.low > 0:
                lines.append(
                    f"With {ours.scenario}, it loses to {best.policy}: "
                    f"a regret of {ours.regret.value:.3g} against {best.regret.value:.3g}."
                )
            elif ours.worst_5_percent > 1.25 * safest.worst_5_percent:
                lines.append(
                    f"With {ours.scenario}, its bad days are worse than those of {safest.policy}: "
                    f"{ours.worst_5_percent:.3g} against {safest.worst_5_percent:.3g} at the 95th percentile."
                )
            if ours.scenario in self._tracer.same_size and ours.regret.low > self.outcomes[0].regret.high > 0:
                rise = ours.regret.value / self.outcomes[0].regret.value - 1
                lines.append(f"With {ours.scenario}, its regret rises by {rise:.0%}.")
            if ours.nan_share:
                lines.append(
                    f"With {ours.scenario}, {100 * ours.nan_share:.2g}% of its values are undefined."
                )
        return lines or ["No baseline beats it by more than chance in any of these scenarios."]

    @property
    def tables(self) -> list[Table]:
        sections = []
        for outcomes in self._by_scenario():
            style = decimals(
                [o.regret.value for o in outcomes], [o.regret.high - o.regret.value for o in outcomes]
            )
            sections.append(
                [
                    [
                        o.scenario * (row == 0),
                        o.policy if row or not self.formula else "the formula",
                        interval(o.regret, style),
                        format(o.worst_5_percent, style),
                        f"{o.wrong_arm:.1%}",
                    ]
                    for row, o in enumerate(outcomes)
                ]
            )
        above = [
            *heading(self.problem, "mean")[:1],
            *([f"The formula: {self.formula.pretty}"] if self.formula else []),
        ]
        key = f"Nothing is tuned again for a scenario. {self._tracer.key}"
        columns = ["scenario", "policy", ">mean regret", ">95th percentile", f">{self._tracer.wrong}"]
        return [Table(above, columns, sections, [*self.verdicts, key])]


def _play(
    _: None,
    named: dict[str, Policy],
    name: str,
    task: Task,
    episodes: int | None,
    seed: int,
    seconds: float,
) -> list[Outcome]:
    assert task.tracer
    policies, sampling = list(named.values()), task.sampling("all")
    each = sum(task.cost(policy, "double") for policy in policies)
    played = Episodes(seed, "all", 0, episodes or int(np.clip(seconds / each, 64, 50_000)))
    if distinct := sampling.problems:
        played = played.part(0, played.length - played.length % distinct or played.length)
    scores, clusters = task.tracer.stressed(policies, played), sampling.clusters(played) or ()
    return [
        Outcome(
            name,
            label,
            estimate(scores.values[row], clusters),
            float(np.quantile(scores.values[row], 0.95)),
            scores.wrong_winner_share(row) or 0.0,
            float(scores.nan_shares[row]),
            estimate(scores.values[0] - scores.values[row], clusters) if row else None,
        )
        for row, label in enumerate(named)
    ]


def stress_of(
    about: Subject, episodes: int | None, seed: int, workers: int | None, seconds: float = SECONDS_A_SCENARIO
) -> Stress:
    tracers = {part: part.tracer for part in about.task.parts if part.tracer}
    if not tracers:
        raise FormulasmithError(
            "A stress test needs a bandit problem or traffic weights. For others, give `score` other settings."
        )

    def policies(part: Task) -> dict[str, Policy]:
        # The standard policy keeps the prior that it was deployed with, as the formula keeps its constants.
        standard = tracers[part].standard_policy()
        taken = (standard.baseline, about.policy.baseline)
        tuned = [rival for rival in about.rivals(workers) if rival.baseline not in taken][:2]
        named = {str(rival): part.policy(rival) for rival in tuned}
        return {about.name: part.policy(about.policy), **named, standard.baseline: standard}

    parts = list(tracers)
    jobs = [(policies(parts[0]), name, task) for name, task in tracers[parts[0]].scenarios().items()]
    if parts[1:]:
        jobs[:1] = [(policies(part), f"{part.name} as given ({part.describe()})", part) for part in parts]
    pool = Threads(None, workers)
    try:
        found = pool.map(_play, [(*job, episodes, seed, seconds) for job in jobs])
        return Stress(
            about.task,
            about.formula if about.policy.rule == GREEDY else None,
            [outcome for outcomes in found for outcome in outcomes],
        )
    finally:
        pool.close()


def stress(
    source: Run | problems.Source,
    formula: str | Formula | None = None,
    *,
    rank: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    **options: Any,
) -> Stress:
    """A policy against the best baselines at other lengths and rates, with delay, and with rates that move."""
    require_sampling(seed, episodes)
    return stress_of(subject(source, formula, rank, **options), episodes, seed, workers)
