"""The columns and lines that every table of results shares."""

from collections.abc import Sequence

lazy import pandas

from formulasmith.api.tables import Typeset, decimals, interval
from formulasmith.evaluate.core.episodes import Split
from formulasmith.evaluate.core.policies import LONGEST_LABEL, short_name
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.statistics import Estimate
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import parse

_EPISODES_FOR_TENTHS = 10_000
"""With fewer episodes than this, the tenths of a percentage of them are noise."""


def results_frame(results: Sequence[Result]) -> pandas.DataFrame:
    fields = ("formula", "size", "value", "stderr", "low", "high")
    further = ("episodes", "wrong_winner", "nan_share", "is_baseline")
    frame = pandas.DataFrame(
        {name: getattr(found, name) for name in fields}
        | {
            "difference": found.difference.value if found.difference else 0.0,
            "difference_stderr": found.difference.stderr if found.difference else 0.0,
        }
        | {name: getattr(found, name) for name in further}
        for found in results
    )
    return frame.astype({"size": "Int64", "wrong_winner": float})


def heading(task: Task, criterion: str) -> list[str]:
    """Return the lines above a table: the problem's title, its notes, and the criterion unless that is the mean."""
    title = f"{task.name}: {task.describe()}" if task.name else task.describe()
    return [
        title,
        *task.notes,
        *([f"Criterion: {criterion} of the {task.objective.name}."] if criterion != "mean" else []),
    ]


class Rows:
    """Formats results as table rows, all with the same number of decimals. Empty columns are left out.

    `best_possible` is the score that no policy can expect to beat: the "floor" of a loss or the "ceiling" of a
    return. `reference` names the row from which differences are measured.
    """

    def __init__(
        self, results: Sequence[Result], task: Task, best_possible: float | None, reference: str
    ) -> None:
        # An exact result counts as having an error of 0.1%, so that a noisy baseline does not cost it digits.
        errors = [
            found.high - found.value if found.episodes else 1e-3 * abs(found.value) for found in results
        ]
        # A paired difference is far more precise than either score, and needs at least one digit of its own error.
        errors += [
            max(10 * (found.difference.high - found.difference.value), error / 10)
            for found, error in zip(results, errors[:], strict=True)
            if found.difference
        ]
        self.style = decimals([found.value for found in results], errors * any(f.episodes for f in results))
        self.best_possible, self._task, self._results = best_possible, task, results
        self.bound = "floor" if task.objective.minimise else "ceiling"
        columns = [
            ("formula", True),
            (">size", True),
            (f">{task.objective.name}", True),
            (f">vs {reference}", any(found.difference for found in results)),
            (f">to {self.bound}", best_possible is not None),
            (">wrong winner", any(found.wrong_winner is not None for found in results)),
            (">NaN", any(found.nan_share for found in results)),
        ]
        self.columns, self._shown = (
            [name for name, shown in columns if shown],
            [shown for _, shown in columns],
        )

    def cells(self, found: Result) -> list[str]:
        cells = [
            self._label(found),
            str(found.size or ""),
            interval(Estimate(found.value, found.stderr, found.low, found.high), self.style),
            interval(found.difference, self.style, signed=True),
            format(found.value - (self.best_possible or 0), "+" + self.style),
            f"{found.wrong_winner or 0:.{int(found.episodes >= _EPISODES_FOR_TENTHS)}%}",
            f"{100 * found.nan_share:.3g}%" if found.nan_share else "",
        ]
        return [cell for cell, shown in zip(cells, self._shown, strict=True) if shown]

    def _label(self, found: Result) -> str:
        if not found.is_baseline:
            return Typeset.of(parse(found.formula, self._task.variables))
        return (
            found.formula if len(found.formula) <= LONGEST_LABEL else f"{short_name(found.formula)} (tuned)"
        )

    def source_note(self, split: Split) -> str:
        """Return a note that says how many episodes the figures come from, and what ± means."""
        sampled = [found for found in self._results if found.episodes]
        if not sampled:
            return "The figures are exact."
        most = max(found.episodes for found in sampled)
        count = "up to " * any(found.episodes < most for found in sampled) + f"{most:,}"
        episodes = f"{count} {'' if split == 'all' else f'{split} '}episode{'s' * (most > 1)}"
        if self._task.sampling(split).is_whole:
            return f"The figures are from {episodes}. They involve no chance."
        start = "The figures are" if len(sampled) == len(self._results) else "Figures with ± are"
        note = f"{start} from {episodes}, and ± is a 95% interval."
        if flat := [short_name(found.formula) for found in sampled if not found.stderr]:
            note += f" The sample did not vary enough to give one for {', '.join(flat)}."
        return note + " The others are exact." * (len(sampled) < len(self._results))

    def bound_lines(self) -> list[str]:
        """Return the line that states the best possible score, or no line if that score is unknown."""
        if self.best_possible is None:
            return []
        line = f"The {self.bound} is {self.best_possible:{self.style}}: no policy can expect better."
        sign = self._task.objective.sign
        beyond = any(
            found.stderr and sign * (found.value - self.best_possible) < 0 for found in self._results
        )
        return [line + " A figure beyond it is sampling error." * beyond]
