"""A finished or interrupted search, and its table."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from formulasmith.api.files import output_file, write_csv
from formulasmith.api.rows import Rows, heading
from formulasmith.api.tables import Table, Tabular
from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.core.policies import Policy, short_name
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.problems import Source, problem
from formulasmith.evaluate.registry import BUILT_IN
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.parsing import parse
from formulasmith.search.record import FILE, Record, Report, read_record

_NARROWING = {"max_size", "variables", "forbid", "operators", "constants", "template", "max_depth"}


@dataclass(frozen=True, repr=False)
class Run(Tabular):
    path: Path
    record: Record
    report: Report

    @property
    def problem(self) -> Task:
        return self.record.problem

    @property
    def formulas(self) -> tuple[Result, ...]:
        """Rank 1 first."""
        return self.report.formulas

    @property
    def baselines(self) -> tuple[Result, ...]:
        """The best first."""
        return self.report.baselines

    @property
    def best(self) -> Formula:
        return self.formula(1)

    @property
    def recommended(self) -> Formula | Policy:
        """The smallest formula that is nearly as good as the best, or a baseline that is clearly better than that."""
        row = self.recommended_row
        if not row.is_baseline:
            return self.formula(self.report.recommended_rank)
        if row.written_out is None:
            return self.problem.policy(row.formula)
        formula, name = parse(row.written_out, self.problem.variables), row.formula.partition("(")[0]
        return Policy(formula, baseline=name, given=tuple(row.parameters.items()))

    @property
    def recommended_row(self) -> Result:
        place = self.report.recommended_baseline
        return self.formulas[self.report.recommended_rank - 1] if place is None else self.baselines[place]

    def formula(self, rank: int) -> Formula:
        if not 1 <= rank <= len(self.formulas):
            raise FormulasmithError(f"There is no rank {rank}. This run has ranks 1 to {len(self.formulas)}.")
        return parse(self.formulas[rank - 1].formula, self.problem.variables)

    def as_json(self) -> list[dict[str, Any]]:
        row = self.recommended_row
        more = {
            "floor": self.report.best_possible,
            "recommended_baseline": row.formula if row.is_baseline else None,
        }
        return [
            {"rank": rank, "recommended": found is row, **found.as_json(), **more}
            for rank, found in enumerate(self.formulas, 1)
        ]

    @property
    def tables(self) -> list[Table]:
        report, record = self.report, self.record
        rows = Rows([*self.formulas, *self.baselines], self.problem, report.best_possible, "best baseline")
        any_tie = sum(found.tied for found in self.formulas) > 1
        ranked = [
            [f"{self._mark(found)}{'=' * (found.tied and any_tie)}{rank}", *rows.cells(found)]
            for rank, found in enumerate(self.formulas, 1)
        ]
        effort = (
            f"{report.candidates:,} candidates in {report.generations:,} generation{'s' * (report.generations > 1)}, "
            f"{record.seconds:.0f} s, seed {record.settings.seed}."
        )
        if report.complete_size:
            constants = (
                "" if record.settings.constants is not None else " with the constants 1, 2, 3, 5 and 7"
            )
            effort += f" Complete up to size {report.complete_size}{constants}."
        below = [f"Rank 1: {self.best.pretty}", self._verdict(), *self._recommendation(), *rows.bound_lines()]
        if any_tie:
            below.append("= marks those that cannot be told from rank 1.")
        below.append(f"Ranks come from validation. {rows.source_note('test')}")
        if (failures := record.checkpoint.failures).total:
            below.append(
                f"{failures.total:,} candidates were dropped for not finishing an episode. {failures.first}"
            )
        if record.status == "unfinished":
            untuned = ", so the baselines are not tuned" if report.hurried else ""
            below.append(
                f"This search was stopped early{untuned}. "
                f"Continue it with --out {shlex.quote(str(self.path))} --resume."
            )
        above = [*heading(self.problem, record.settings.criterion), effort]
        return [
            Table(
                above,
                [">rank", *rows.columns],
                [ranked, [[self._mark(found).strip(), *rows.cells(found)] for found in self.baselines]],
                below,
            )
        ]

    def _mark(self, found: Result) -> str:
        return "* " * (found is self.recommended_row and not self.problem.why_no_winner)

    def _lead_over(self, baseline: Result, rank: int = 1) -> tuple[float, float]:
        """By how much a rank is better, and the reach of a 95% interval. Only the first baseline is paired with it."""
        ours, theirs = self.formulas[rank - 1].difference, baseline.difference
        excess = (theirs.value if theirs else 0.0) - (ours.value if ours else 0.0)
        return excess * self.problem.objective.sign, math.hypot(
            *(gap.high - gap.value for gap in (ours, theirs) if gap)
        )

    @property
    def better_baseline(self) -> Result | None:
        """The first baseline that beats rank 1 by more than chance, if any does."""
        if self.recommended_row.is_baseline:
            return self.recommended_row
        return next((found for found in self.baselines if sum(self._lead_over(found)) < 0), None)

    @property
    def advice(self) -> str:
        """Where the run was saved, and the command that exports what is worth using."""
        if self.problem.why_no_winner:
            return f"Saved in {self.path}."
        row = self.recommended_row
        name = short_name(row.formula) if row.is_baseline else f"rank {self.report.recommended_rank}"
        return f"Saved. To use {name}: formulasmith export {shlex.quote(str(self.path))} --out policy.py"

    def _recommendation(self) -> list[str]:
        if self.problem.why_no_winner:
            return []
        rank, row = self.report.recommended_rank, self.recommended_row
        if row.is_baseline:
            limits = self.record.settings.model_dump(exclude_defaults=True).keys() & _NARROWING
            looser = (
                f"loosen {' or '.join('--' + name.replace('_', '-') for name in sorted(limits))}, or "
                * bool(limits)
            )
            return [
                f"* Recommended: the baseline {short_name(row.formula)}.",
                f"  For a better formula, {looser}search for longer with --out {shlex.quote(str(self.path))} --resume.",
            ]
        if rank == 1:
            return ["* Recommended: rank 1."]
        first, (lead, reach) = self.formulas[0], self._lead_over(self.baselines[0])
        kept = self._lead_over(self.baselines[0], rank)[0] / lead if lead > reach else 0
        if 0.5 < kept < 1:
            merit = f"keeps {math.floor(100 * kept)}% of that lead"
        elif first.value and (row.value - first.value) * self.problem.objective.sign > 0:
            merit = f"is {abs(row.value / first.value - 1):.1%} behind rank 1"
        else:
            merit = "does as well as rank 1"
        return [
            f"* Recommended: rank {rank}, {self.formula(rank).pretty}",
            f"  It {merit}, with {row.size} node{'s' * (row.size != 1)} in place of {first.size}.",
        ]

    def _verdict(self) -> str:
        def share(baseline: Result) -> str:
            lead = self._lead_over(baseline)[0]
            return f", by {abs(lead / baseline.value):.1%}" if baseline.value else ""

        if self.problem.why_no_winner:
            return f"{self.problem.why_no_winner} Do not rely on this ranking."
        if better := self.better_baseline:
            return f"It is worse than the baseline {short_name(better.formula)}{share(better)}."
        twins = [short_name(found.formula) for found in self.baselines if self._lead_over(found) == (0, 0)]
        known = f"Rank 1 is no discovery: it scores exactly as the baseline {twins[0]} does." if twins else ""
        best, (lead, reach) = self.baselines[0], self._lead_over(self.baselines[0])
        if lead <= reach:
            return f"Nothing beat the best baseline, {short_name(best.formula)}, by more than chance. {known}".strip()
        level = [short_name(found.formula) for found in self.baselines if self._lead_over(found)[0] <= 0]
        but = f" It cannot be told from {', '.join(level)}." if level else ""
        return known or f"It beats the best baseline, {short_name(best.formula)}{share(best)}.{but}"


Problem = Run | Source | Sequence[Source]


def load_problem(source: Problem, trust_code: bool = False, **options: Any) -> Task:
    """As `problems.problem`, where a run stands for the problem that it holds."""
    if is_run(source) and not (isinstance(source, str) and source in BUILT_IN):
        source = source.problem if isinstance(source, Run) else read_record(Path(cast(str, source))).problem
        source = source.trusted() if trust_code else source
    return problem(cast(Source, source), **options)


def is_run(source: object) -> bool:
    return isinstance(source, Run) or (
        isinstance(source, str | os.PathLike) and (Path(source, FILE).exists() or Path(source).name == FILE)
    )


def show(
    run: Run | str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None, force: bool = False
) -> Run:
    """Open a run's folder. The result prints as its table, which `out` also writes as CSV or LaTeX."""
    if not isinstance(run, Run):
        record = read_record(Path(run))
        if record.report is None:
            raise FormulasmithError(
                f"The search in {run} has no results yet. If it is not running, continue it with --resume."
            )
        run = Run(Path(run), record, record.report)
    if out is not None:
        require_choice("table format", Path(out).suffix.lower(), (".csv", ".tex"))
        if Path(out).suffix.lower() == ".tex":
            with output_file(out, force) as path:
                path.write_text(run.tables[0].latex(), "utf-8")
        else:
            fields = ["formula", "size", "value", "stderr", "low", "high", "episodes"]
            ranked = [*enumerate(run.formulas, 1), *(("", found) for found in run.baselines)]
            rows = [
                [
                    run.problem.name,
                    rank,
                    *(getattr(found, name) for name in fields),
                    *(found.difference or [""] * 4)[:2],
                    found is run.recommended_row,
                ]
                for rank, found in ranked
            ]
            write_csv(
                out,
                force,
                ["problem", "rank", *fields, "difference", "difference_stderr", "recommended"],
                rows,
            )
    return run
