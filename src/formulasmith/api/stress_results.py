"""The results of `stress`: a table and warnings. A scenario is the problem as given, or a variant of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

lazy from matplotlib.figure import Figure

from formulasmith.api.rows import heading
from formulasmith.api.tables import Table, Tabular, decimals, interval, percent
from formulasmith.evaluate.core.policies import bare_name, short_name
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.evaluate.core.task import Objective, Task
from formulasmith.formulas.formula import Formula
lazy from formulasmith.api import plots

AS_GIVEN = "the problem as given"
_FEWEST_FOR_TAIL = 64
_WORSE_TAIL = 0.25
"""A policy gets a warning if its `worst_5_percent` is worse than a baseline's by more than this fraction."""


class ScenarioScore(NamedTuple):
    """How one policy did in one scenario."""

    scenario: str
    policy: str
    score: Estimate
    """The mean regret, return or other score of the problem."""
    worst_5_percent: float
    """The score that 5% of the episodes are worse than."""
    wrong_arm: float
    """The chance that the last pull, or the variant that is shipped, is not the best."""
    nan_share: float
    formula_minus_this: Estimate | None
    """The tested policy's score minus this policy's, paired on shared episodes. None in the tested policy's own row."""
    episodes: int


class Lead(NamedTuple):
    """How far the policy is ahead of the strongest baseline in a scenario, as a share of that baseline's score."""

    scenario: str
    baseline: str
    share: float
    half_width: float
    """The half-width of a 95% confidence interval for `share`."""


def _style(outcomes: Sequence[ScenarioScore]) -> str:
    return decimals([o.score.value for o in outcomes], [o.score.high - o.score.value for o in outcomes])


@dataclass(frozen=True, repr=False)
class Stress(Tabular):
    """What `stress` found. It prints as a table, with `verdicts` below it."""

    problem: Task
    formula: Formula | None
    """The formula under test, or None if the policy is a baseline that is not a formula."""
    outcomes: Sequence[ScenarioScore]
    """In each scenario, the policy under test comes first and the baselines follow."""

    @property
    def _objective(self) -> Objective:
        return self.problem.parts[0].objective

    def as_json(self) -> list[dict[str, Any]]:
        """What `--json` prints: one dict for each outcome, whose score has the objective's name, such as `regret`."""
        return [
            {
                self._objective.name if name == "score" else name: value._asdict()
                if isinstance(value, Estimate)
                else value
                for name, value in outcome._asdict().items()
            }
            for outcome in self.outcomes
        ]

    def figure(self) -> Figure:
        """A matplotlib figure of the lead over the strongest baseline in each scenario."""
        return plots.leads(self.leads)

    def _by_scenario(self) -> list[list[ScenarioScore]]:
        names = dict.fromkeys(outcome.scenario for outcome in self.outcomes)
        return [[outcome for outcome in self.outcomes if outcome.scenario == name] for name in names]

    def _against_strongest(self) -> Iterator[tuple[ScenarioScore, list[ScenarioScore], Lead]]:
        """For each scenario, yield the tested policy's outcome, the baselines' outcomes and the lead.

        Baselines play different numbers of episodes, so the strongest is found by paired differences, not by means.
        """
        sign = self._objective.sign
        for ours, *baselines in self._by_scenario():
            if gaps := {o.policy: o.formula_minus_this for o in baselines if o.formula_minus_this}:
                name = max(gaps, key=lambda name: sign * gaps[name].value)
                gap = gaps[name]
                scale = abs(ours.score.value - gap.value) or abs(gap.value) or 1
                lead = Lead(
                    ours.scenario, bare_name(name), -sign * gap.value / scale, (gap.high - gap.value) / scale
                )
                yield ours, baselines, lead

    @property
    def leads(self) -> list[Lead]:
        """The policy's lead over the strongest baseline, for each scenario in which a baseline was played."""
        return [lead for _, _, lead in self._against_strongest()]

    @property
    def warnings(self) -> list[str]:
        """A sentence for each way in which the policy fell short, the most serious first."""
        found: list[tuple[float, str]] = []
        name, sign, given = self._objective.name, self._objective.sign, self.outcomes[0].score
        for ours, baselines, lead in self._against_strongest():
            style, start = _style([ours, *baselines]), f"With {ours.scenario},"
            safest = min(baselines, key=lambda o: sign * o.worst_5_percent)
            tail_excess = sign * (ours.worst_5_percent - safest.worst_5_percent)
            if lead.share + lead.half_width < 0:
                margin = percent(-lead.share) + f" ± {percent(lead.half_width)}" * bool(lead.half_width)
                found.append((-lead.share, f"{start} it loses to {lead.baseline} by {margin}."))
            elif min(ours.episodes, safest.episodes) >= _FEWEST_FOR_TAIL and tail_excess > _WORSE_TAIL * abs(
                safest.worst_5_percent
            ):
                figures = f"{ours.worst_5_percent:{style}} against {safest.worst_5_percent:{style}}"
                text = f"its worst episodes are worse than those of {bare_name(safest.policy)}"
                found.append((0.05, f"{start} {text}: {figures} at the {self._percentile}."))
            if (
                ours.scenario in self.problem.parts[0].stress_test.same_size
                and ours.score.low > given.high > 0
            ):
                rise = ours.score.value / given.value - 1
                found.append((rise, f"{start} its {name} rises by {rise:.0%} over the problem as given."))
            if ours.nan_share:
                found.append((1.0, f"{start} {100 * ours.nan_share:.2g}% of its values are undefined."))
        return [text for _, text in sorted(found, key=lambda pair: -pair[0])]

    @property
    def verdicts(self) -> list[str]:
        """The warnings, or a line that says that there are none."""
        if len(self._by_scenario()) == 1:
            return [
                *(self.warnings or ["No baseline beats it by more than chance on the problem as given."]),
                "This problem has no settings to vary. To try other circumstances, change its code and "
                "score the formula again.",
            ]
        return self.warnings or ["No baseline beats it by more than chance in any of these scenarios."]

    @property
    def _percentile(self) -> str:
        return "95th percentile" if self._objective.minimise else "5th percentile"

    @property
    def tables(self) -> list[Table]:
        test = self.problem.parts[0].stress_test
        columns = ["scenario", "policy", f">mean {self._objective.name}", f">{self._percentile}"]
        columns += [f">{test.wrong}"] * bool(test.wrong)
        sections = []
        for outcomes in self._by_scenario():
            style = _style(outcomes)
            rows = [
                [
                    o.scenario * (row == 0),
                    short_name(o.policy) if row or not self.formula else "the formula",
                    interval(o.score, style),
                    format(o.worst_5_percent, style) * (o.episodes >= _FEWEST_FOR_TAIL),
                    f"{o.wrong_arm:.1%}",
                ]
                for row, o in enumerate(outcomes)
            ]
            sections.append([row[: len(columns)] for row in rows])
        above = [
            *heading(self.problem, "mean")[:1],
            *([f"The formula: {self.formula.pretty}"] if self.formula else []),
        ]
        key = "Nothing is tuned again for a scenario. Margins are paired, on the episodes that both policies played."
        key = f"{key} {test.key}".strip()
        if (fewest := min(outcome.episodes for outcome in self.outcomes)) < _FEWEST_FOR_TAIL:
            key += f" Rows without a percentile rest on as few as {fewest} episode{'s' * (fewest > 1)}."
            key += " --episodes plays more." * (not self.problem.sampling("all").fixed)
        return [Table(above, columns, sections, [*self.verdicts, key])]
