"""`Run`, the results of a finished or interrupted search, and the `show` function, which opens one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas

from formulasmith.api.arguments import PathText, checked, public
from formulasmith.api.commands import command
from formulasmith.api.files import output_file, write_csv
from formulasmith.api.rows import Rows, heading, results_frame
from formulasmith.api.tables import Table, Tabular
from formulasmith.api.verdicts import Verdicts
from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.core.policies import Policy, bare_name, short_name
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula, parse
from formulasmith.search.record import Record, Report, read_record


@dataclass(frozen=True, repr=False)
class Run(Tabular):
    """The results of a search, which print as a table. `discover` returns one, and `show` opens one from its folder."""

    path: Path
    record: Record
    report: Report

    @property
    def problem(self) -> Task:
        """The problem that was searched, with its settings."""
        return self.record.problem

    @property
    def formulas(self) -> tuple[Result, ...]:
        """The best formula at each size, with its figures. Rank 1 comes first."""
        return self.report.formulas

    @property
    def baselines(self) -> tuple[Result, ...]:
        """The tuned baselines with their figures. The one that was best on the validation episodes comes first."""
        return self.report.baselines

    @property
    def best(self) -> Formula:
        """The formula at rank 1, which is usually the largest."""
        return self.formula(1)

    @property
    def recommended(self) -> Formula | Policy:
        """The smallest formula that is nearly as good as the best, unless a baseline clearly beats that formula.

        In that case it is the baseline, as a Policy.
        """
        row = self.recommended_row
        if not row.is_baseline:
            return self.formula(self.report.recommended_rank)
        if row.written_out is None:
            return self.problem.policy(row.formula)
        formula, name = parse(row.written_out, self.problem.variables), bare_name(row.formula)
        return Policy(formula, baseline=name, given=tuple(row.parameters.items()))

    @property
    def recommended_row(self) -> Result:
        """The row of results for `recommended`, with its score and confidence interval."""
        return self.report.recommended_row

    def formula(self, rank: int | None = None, *, size: int | None = None) -> Formula:
        """The formula at a rank, or the best one with at most `size` nodes."""
        if (rank is None) == (size is None):
            raise FormulasmithError("Give either a rank or a size, as in formula(2) or formula(size=7).")
        if size is not None:
            size, sizes = checked("size", size, int), [found.size or 0 for found in self.formulas]
            if size < min(sizes):
                raise FormulasmithError(
                    f"No formula is that small. The run's smallest has size {min(sizes)}."
                )
            rank = next(place for place, nodes in enumerate(sizes, 1) if nodes <= size)
        rank = int(checked("rank", rank, int))
        if not 1 <= rank <= len(self.formulas):
            raise FormulasmithError(f"There is no rank {rank}. This run has ranks 1 to {len(self.formulas)}.")
        return parse(self.formulas[rank - 1].formula, self.problem.variables)

    def to_frame(self) -> pandas.DataFrame:
        """The table as a pandas DataFrame: the formulas by rank, and then the baselines, which have no rank.

        `difference` is from the best baseline. Any row can be given to `score` or `export` as a formula.
        """
        rows = [*self.formulas, *self.baselines]
        frame = results_frame(rows)
        ranks = [*range(1, len(self.formulas) + 1), *[None] * len(self.baselines)]
        frame.insert(0, "rank", ranks)
        frame["recommended"] = [found is self.recommended_row for found in rows]
        return frame.astype({"rank": "Int64"})

    def as_json(self) -> list[dict[str, Any]]:
        """What `show --json` prints: one dict for each formula."""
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
            constants = " with the constants 1, 2, 3, 5 and 7" * (record.settings.constants is None)
            effort += f" Complete up to size {report.complete_size}: all such formulas{constants} were tried."
        verdicts = Verdicts(self.path, record, report)
        below = [
            f"Rank 1: {self.best.pretty}",
            *self._notation(),
            verdicts.on_rank_1(),
            *verdicts.recommendation(),
            *rows.bound_lines(),
        ]
        if any_tie:
            below.append("= marks formulas that do not differ significantly from rank 1.")
        below.append(f"Ranks come from validation. {rows.source_note('test')}")
        if (failures := record.checkpoint.failures).total:
            below.append(
                f"{failures.total:,} candidates were dropped for not finishing an episode. {failures.first}"
            )
        if record.status == "unfinished":
            untuned = ", so the baselines are not tuned" if report.hurried else ""
            below.append(f"This search was stopped early{untuned}. To continue it: {verdicts.resume_command}")
        above = [*heading(self.problem, record.settings.criterion), effort]
        return [
            Table(
                above,
                [">rank", *rows.columns],
                [ranked, [[self._mark(found).strip(), *rows.cells(found)] for found in self.baselines]],
                below,
                self._key(rows, any_tie),
            )
        ]

    def _notation(self) -> list[str]:
        used = [self.problem.variables[name] for name in self.problem.used_variables(self.best)]
        renamed = [
            f"{each.symbol.paper} is {each.name}"
            for each in used
            if each.symbol and each.symbol.paper != each.name
        ]
        return [f"  Here {', '.join(renamed)}."] if renamed else []

    def _key(self, rows: Rows, any_tie: bool) -> list[str]:
        """Return the sentences that explain the table in a LaTeX caption."""
        marks = {
            "* marks the recommended row.": not self.problem.why_no_winner,
            "= marks formulas that do not differ significantly from rank 1.": any_tie,
        }
        better = "lower" if self.problem.objective.minimise else "higher"
        return [
            *(text for text, is_used in marks.items() if is_used),
            f"Rows without a rank are baselines, size counts a formula's nodes, and {better} scores are better.",
            *rows.bound_lines(),
            rows.source_note("test"),
        ]

    def _mark(self, found: Result) -> str:
        return "* " * (found is self.recommended_row and not self.problem.why_no_winner)

    @property
    def advice(self) -> str:
        """A line that says that the run was saved, with the command that exports the recommended policy, if any."""
        if self.problem.why_no_winner:
            return f"Saved in {self.path}."
        row = self.recommended_row
        name = short_name(row.formula) if row.is_baseline else f"rank {self.report.recommended_rank}"
        return f"Saved. To use {name}: {command('export', self.path, '--out', 'policy.py')}"


@public
def show(run: Run | PathText, *, out: PathText | None = None, force: bool = False) -> Run:
    """Open the run in a folder. The result prints as its table.

    `out` names a `.csv` or `.tex` file to write the table to. `force` allows replacing that file.
    """
    if not isinstance(run, Run):
        record = read_record(folder := checked("run", run, PathText))
        if record.report is None:
            raise FormulasmithError(
                f"The search in {folder} has no results yet. If it is not running, continue it with --resume."
            )
        run = Run(folder, record, record.report)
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
