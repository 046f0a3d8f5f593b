"""`stress`: where a policy breaks."""

import contextlib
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
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, Policy
from formulasmith.evaluate.core.statistics import Estimate, estimate
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import Threads, worker_count
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.program import whole_lanes

SECONDS_A_SCENARIO = 0.15
_MOST_EPISODES = 50_000
_FEWEST_FOR_TAIL = 64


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
    episodes: int


def _style(outcomes: Sequence[Outcome]) -> str:
    return decimals([o.regret.value for o in outcomes], [o.regret.high - o.regret.value for o in outcomes])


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
            style = _style([ours, *rivals])
            safest = min(rivals, key=lambda rival: rival.worst_5_percent)
            if (
                best.formula_minus_this
                and best.formula_minus_this.low > 0
                and ours.regret.value > best.regret.value
            ):
                lines.append(
                    f"With {ours.scenario}, it loses to {best.policy}: "
                    f"a regret of {ours.regret.value:{style}} against {best.regret.value:{style}}."
                )
            elif (
                min(ours.episodes, safest.episodes) >= _FEWEST_FOR_TAIL
                and ours.worst_5_percent > 1.25 * safest.worst_5_percent
            ):
                lines.append(
                    f"With {ours.scenario}, its bad days are worse than those of {safest.policy}: "
                    f"{ours.worst_5_percent:{style}} against {safest.worst_5_percent:{style}} at the 95th percentile."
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
            style = _style(outcomes)
            sections.append(
                [
                    [
                        o.scenario * (row == 0),
                        o.policy if row or not self.formula else "the formula",
                        interval(o.regret, style),
                        format(o.worst_5_percent, style) * (o.episodes >= _FEWEST_FOR_TAIL),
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
        if (fewest := min(outcome.episodes for outcome in self.outcomes)) < _FEWEST_FOR_TAIL:
            key += f" Rows without a percentile rest on as few as {fewest} episodes. --episodes plays more."
        columns = ["scenario", "policy", ">mean regret", ">95th percentile", f">{self._tracer.wrong}"]
        return [Table(above, columns, sections, [*self.verdicts, key])]


def _episodes(
    task: Task, policy: Policy, precision: str, seconds: float, seed: int, count: int | None
) -> Episodes:
    """As many as the policy can play in that much work, so that one slow baseline does not hold up the rest."""
    count = count or whole_lanes(int(np.clip(seconds / task.cost(policy, precision), 1, _MOST_EPISODES)))
    if distinct := task.sampling("all").problems:
        count = count - count % distinct or count
    return Episodes(seed, "all", 0, count)


def _play(_: None, task: Task, policy: Policy, episodes: Episodes, precision: str) -> Outcomes:
    assert task.tracer
    parts = [task.tracer.stressed(policy, part, precision) for part in episodes.parts(task.batching.at_once)]
    return Outcomes(
        np.hstack([part.values for part in parts]), np.sum([part.faults for part in parts], axis=0)
    )


def _outcome(scenario: str, label: str, task: Task, own: Outcomes, first: Outcomes) -> Outcome:
    def mean(values: Array) -> Estimate:
        return estimate(values, task.sampling("all").clusters(Episodes(0, "all", 0, len(values))) or ())

    regrets, shared = own.values[0], min(own.values.size, first.values.size)
    return Outcome(
        scenario,
        label,
        mean(regrets),
        float(np.quantile(regrets, 0.95)),
        own.wrong_winner_share(0) or 0.0,
        float(own.nan_shares[0]),
        None if own is first else mean(first.values[0, :shared] - regrets[:shared]),
        len(regrets),
    )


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
        return {
            about.name: tracers[part].as_deployed(part.policy(about.policy)),
            **named,
            standard.baseline: standard,
        }

    parts = list(tracers)
    jobs = [(policies(parts[0]), name, task) for name, task in tracers[parts[0]].scenarios().items()]
    if parts[1:]:
        jobs[:1] = [(policies(part), f"{part.name} as given ({part.describe()})", part) for part in parts]
    plays = {}
    for named, scenario, task in jobs:
        for row, (label, policy) in enumerate(named.items()):
            # A baseline is not exported from here, so single precision will do for it.
            precision = "single" if row else "double"
            played = _episodes(task, policy, precision, seconds / len(named), seed, episodes)
            plays[scenario, label] = task, policy, played, precision
    work = {key: task.cost(policy) * played.length for key, (task, policy, played, _) in plays.items()}
    longest_first = sorted(plays, key=lambda key: -work[key])
    with contextlib.closing(Threads(None, worker_count(workers))) as pool:
        found = dict(zip(longest_first, pool.map(_play, [plays[key] for key in longest_first]), strict=True))
    outcomes = [
        _outcome(scenario, label, task, found[scenario, label], found[scenario, about.name])
        for named, scenario, task in jobs
        for label in named
    ]
    return Stress(about.task, about.formula if about.policy.rule == GREEDY else None, outcomes)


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
