"""What a run's results mean, in words."""

import math
from pathlib import Path

from formulasmith.api.commands import command
from formulasmith.evaluate.core.policies import short_name
from formulasmith.evaluate.core.results import Result
from formulasmith.search.record import Record, Report

_NARROWING = {"max_size", "variables", "forbid", "operators", "constants", "template", "max_depth"}


class Verdicts:
    """Writes the sentences below a run's table: how rank 1 compares with the baselines, and what is recommended."""

    def __init__(self, path: Path, record: Record, report: Report) -> None:
        self.path, self.settings, self.problem, self.report = path, record.settings, record.problem, report
        self.formulas, self.baselines = report.formulas, report.baselines

    @property
    def resume_command(self) -> str:
        trust = ["--trust-code"] * self.problem.has_own_code
        return command("discover", self.path, "--out", self.path, "--resume", *trust)

    def _lead_over(self, baseline: Result, rank: int = 1) -> tuple[float, float]:
        """Return how far the formula at `rank` beats the baseline, and the half-width of a 95% interval for that lead.

        Only the best baseline's episodes are paired with the formula's, so other intervals are conservative.
        """
        ours, theirs = self.formulas[rank - 1].difference, baseline.difference
        excess = (theirs.value if theirs else 0.0) - (ours.value if ours else 0.0)
        return excess * self.problem.objective.sign, math.hypot(
            *(gap.high - gap.value for gap in (ours, theirs) if gap)
        )

    @property
    def better_baseline(self) -> Result | None:
        """The recommended baseline if there is one, or else the first that significantly beats rank 1, or None."""
        if self.report.recommended_row.is_baseline:
            return self.report.recommended_row
        return next((found for found in self.baselines if sum(self._lead_over(found)) < 0), None)

    def recommendation(self) -> list[str]:
        if self.problem.why_no_winner:
            return []
        rank, row = self.report.recommended_rank, self.report.recommended_row
        if row.is_baseline:
            limits = self.settings.model_dump(exclude_defaults=True).keys() & _NARROWING
            options = " or ".join("--" + name.replace("_", "-") for name in sorted(limits))
            advice = (
                f"start a new search with a looser {options}."
                if limits
                else f"search for longer: {self.resume_command}"
            )
            return [
                f"* Recommended: the baseline {short_name(row.formula)}.",
                f"  For a better formula, {advice}",
            ]
        if rank == 1:
            return ["* Recommended: rank 1."]
        first, (lead, half_width) = self.formulas[0], self._lead_over(self.baselines[0])
        kept = self._lead_over(self.baselines[0], rank)[0] / lead if lead > half_width else 0
        if 0.5 < kept < 1:
            merit = f"keeps {math.floor(100 * kept)}% of that lead"
        elif first.value and (row.value - first.value) * self.problem.objective.sign > 0:
            merit = f"is {abs(row.value / first.value - 1):.1%} behind rank 1"
        else:
            merit = "does as well as rank 1"
        return [
            f"* Recommended: rank {rank}, {row.formula}",
            f"  It {merit}, with {row.size} node{'s' * (row.size != 1)} in place of {first.size}.",
        ]

    def on_rank_1(self) -> str:
        def share(baseline: Result) -> str:
            lead = self._lead_over(baseline)[0]
            return f", by {abs(lead / baseline.value):.1%}" if baseline.value else ""

        if self.problem.why_no_winner:
            return f"{self.problem.why_no_winner} Do not rely on this ranking."
        if better := self.better_baseline:
            return f"It is worse than the baseline {short_name(better.formula)}{share(better)}."
        twins = [short_name(found.formula) for found in self.baselines if self._lead_over(found) == (0, 0)]
        known = f"Rank 1 is no discovery: it scores exactly as the baseline {twins[0]} does." if twins else ""
        best, (lead, half_width) = self.baselines[0], self._lead_over(self.baselines[0])
        if lead <= half_width:
            return f"Nothing beat the best baseline, {short_name(best.formula)}, by more than chance. {known}".strip()
        level = [short_name(found.formula) for found in self.baselines if self._lead_over(found)[0] <= 0]
        but = f" It does not differ significantly from {', '.join(level)}." if level else ""
        return known or f"It beats the best baseline, {short_name(best.formula)}{share(best)}.{but}"
