"""The numbers of each row: its visitors, and what they did."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests.cells import Cells, Labels, count_of, label, sizes_of
from formulasmith.evaluate.past_tests.columns import OUTCOMES, SPREADS, outcome_of, says_percent
from formulasmith.evaluate.past_tests.numbers import blank, holds_text, read_numbers, rounding_step
from formulasmith.evaluate.past_tests.sheets import BadRow
from formulasmith.formulas.interpreter import Array

_LARGEST = 1e15
_FIRST_ROWS = 2000
_NUMBERS = ("impressions", "alike", *OUTCOMES, *SPREADS)


class RowOutcomes(NamedTuple):
    """Each row's visitors and rewards. `total` is the sum of the row's rewards, and `squares` that of their squares."""

    rows: Array | slice
    """Selects the rows of `Cells` that remain once unlabelled totals are dropped."""
    visitors: Array | None
    """Each row's number of visitors. None if each row is one visitor, and then `total` is the only other array."""
    total: Array
    hits: Array | None = None
    """How many rewards were not zero."""
    squares: Array | None = None
    """The sum of squared rewards, or NaN where the row does not show how rewards vary."""
    rounding: Array | None = None
    """How far the table's rounding may have moved `total`."""
    remarks: tuple[str, ...] = ()


def read_outcomes(
    cells: Cells, roles: Mapping[str, int], experiments: Labels, variants: Labels, marks: Sequence[str]
) -> RowOutcomes:
    """Read each row's numbers under whichever of the decimal `marks` fits the whole table. Raises if ambiguous."""
    places = [place for role, place in roles.items() if role in _NUMBERS]
    # A long table is not read under a mark that its first rows rule out.
    top = [cells.columns[place][:_FIRST_ROWS] for place in places]
    unread = {mark: sum(np.isnan(read_numbers(column, mark, True)).sum() for column in top) for mark in marks}
    marks = [mark for mark in marks if unread[mark] == min(unread.values()) or len(cells.rows) <= _FIRST_ROWS]
    if marks[1:] and not any(
        holds_text(cells.columns[place], mark).any() for place in places for mark in marks
    ):
        marks = marks[:1]
    readings, failures = [], list[tuple[tuple[int, float], Exception]]()
    for mark in marks:
        try:
            reading = _Attempt(cells, roles, mark)
            readings.append((reading, reading.outcomes(experiments, variants)))
        except (BadRow, FormulasmithError) as failure:
            # The error to report is that of the mark which reads most cells or, on a tie, which got furthest.
            failures.append(
                ((-unread[mark], failure.row if isinstance(failure, BadRow) else np.inf), failure)
            )
    if not readings:
        raise max(failures, key=lambda failure: failure[0])[1]
    (first, outcomes), (last, _) = readings[0], readings[-1]
    for role, values in first.values.items() if first is not last else ():
        for row in np.flatnonzero(np.nan_to_num(values) != np.nan_to_num(last.values[role]))[:1]:
            raise first.bad(
                role,
                row,
                "which could have a decimal mark or a thousands separator. "
                "Say which mark is decimal, with --decimal . or --decimal ,",
            )
    return outcomes


class _Attempt:
    """One attempt to read the table's numbers, under one decimal mark."""

    def __init__(self, cells: Cells, roles: Mapping[str, int], mark: str) -> None:
        self.cells, self.roles, self.outcome = cells, roles, outcome_of(roles)
        self.values = {
            role: read_numbers(cells.columns[place], mark, role in ("rate", "percent"))
            for role, place in roles.items()
            if role in _NUMBERS
        }
        self.name = cells.names[roles[self.outcome]]
        self.rows: Array | slice = slice(None)
        self.remarks: list[str] = []

    def bad(self, role: str, row: int, cause: str) -> BadRow:
        row, place = np.arange(len(self.cells.rows))[self.rows][row], self.roles[role]
        return BadRow(
            self.cells.rows[row],
            f"{self.cells.names[place][:40]} is {self.cells.text(place, row)!r}, {cause}",
        )

    def refuse(self, role: str, wrong: Array, cause: str) -> None:
        """Raise BadRow for the first row in the mask `wrong`, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            visitors = self.values["impressions"][row] if "impressions" in self.values else 1
            raise self.bad(role, row, cause.replace("{impressions}", f"{visitors:,.0f}") + ".")

    def blank(self, role: str) -> Array:
        return blank(self.cells.columns[self.roles[role]])[self.rows]

    def outcomes(self, experiments: Labels, variants: Labels) -> RowOutcomes:
        self._leave_out_unlabelled_totals(experiments, variants)
        self._fill_blanks()
        for role, values in self.values.items():
            unread = ~(
                (values <= _LARGEST**2) & (values >= -_LARGEST) & ((values <= _LARGEST) | (role in SPREADS))
            )
            if role in SPREADS and unread.any():
                unread &= ~self.blank(role)
            self.refuse(role, unread, "which is not a number. Correct it, or remove the row")
            if role not in ("reward", "sum", "mean"):
                self.refuse(role, values < 0, "which is negative")
            if role in ("impressions", "alike", "clicks"):
                hint = f". If it is a rate, add --column rate={self.name!r}" * (role == self.outcome)
                self.refuse(role, values != values.round(), f"which is not a whole number{hint}")
        if "impressions" in self.values:
            return self._of_summaries()
        if self.outcome == "clicks":
            cause = (
                "but with no column of visitors a row is one visitor. Name that column with "
                f"--column impressions=NAME, or take this as an amount with --column reward={self.name!r}"
            )
            self.refuse("clicks", self.values["clicks"] > 1, cause)
        reward = self.values[self.outcome]
        if (alike := self.values.get("alike")) is None:
            return RowOutcomes(self.rows, None, reward, remarks=tuple(self.remarks))
        total = alike * reward
        return RowOutcomes(
            self.rows, alike, total, alike * (reward != 0), total * reward, 0 * total, tuple(self.remarks)
        )

    def _leave_out_unlabelled_totals(self, experiments: Labels, variants: Labels) -> None:
        """Drop the unlabelled rows that are totals, and refuse any other unlabelled row.

        A total is the sum of all rows, of its experiment's or its variant's rows, or of those since the last total.
        """
        unlabelled = experiments.among({""}) | variants.among({""})
        suspects = unlabelled
        if (
            "impressions" not in self.values
        ):  # In a raw log, a total may also have a label that no other row has.
            lone = sizes_of(variants.codes) == 1
            suspects = unlabelled | lone[variants.codes] if lone.any() else unlabelled
        if not suspects.any():
            return
        sums = np.array(
            [self.values[role] for role in ("impressions", "clicks", "reward", "sum") if role in self.values]
        )
        data = np.where(suspects, 0, np.nan_to_num(sums))
        running = np.cumsum(data, axis=1)
        by_experiment = np.array(
            [np.bincount(experiments.codes, row, len(experiments.shown)) for row in data]
        )
        by_variant = np.array([np.bincount(variants.codes, row, len(variants.shown)) for row in data])
        codes = {label(text): code for code, text in enumerate(experiments.shown)}
        keep, last = np.ones(len(suspects), bool), np.zeros(len(sums))
        for row in np.flatnonzero(suspects).tolist():
            own = experiments.codes[row]
            named = codes.get(label(experiments.shown[own]).rpartition(" ")[0], own)
            options = [running[:, -1], running[:, row] - last, *by_experiment.T[[own, named]]]
            options += [by_variant[:, variants.codes[row]]]
            given = np.isfinite(sums[:, row])
            is_sum = any(np.allclose(sums[given, row], option[given], 1e-7, 0.011) for option in options)
            if is_sum and np.abs(sums[given, row]).sum() > ("impressions" not in self.values):
                keep[row], last = False, running[:, row]
            elif unlabelled[row]:
                empty = variants if variants.among({""})[row] else experiments
                raise BadRow(
                    self.cells.rows[row],
                    f"the {'variant' if empty is variants else 'experiment'} is empty, and the row is not a total "
                    f"of others. Fill it in, or leave such rows out with --where {empty.column + '!='!r}.",
                )
        self.rows, self.values = keep, {role: values[keep] for role, values in self.values.items()}

    def _fill_blanks(self) -> None:
        """An empty outcome is 0 where nothing else is possible, or where the table has no other way to say 0."""
        values = self.values[self.outcome]
        if not np.isnan(values).any():
            return
        is_zero = self.values.get("impressions", 1) == 0
        if self.outcome != "clicks" and "clicks" in self.values:
            is_zero |= self.values["clicks"] == 0
        elif "impressions" not in self.values:
            is_zero = not (values == 0).any() and not np.isnan(values).all()
        filled = self.blank(self.outcome) & is_zero
        values[filled] = 0
        self.remarks += [f"Took {filled.sum():,} empty cells of {self.name!r} as 0."] * bool(filled.any())

    def _of_summaries(self) -> RowOutcomes:
        visitors, values, clicks = (
            self.values["impressions"],
            self.values[self.outcome],
            self.values.get("clicks"),
        )
        step = rounding_step(values)
        if clicks is not None:
            cause = "which is more than the {impressions} impressions. Check whether the columns are swapped"
            self.refuse("clicks", clicks > visitors, cause)
        if self.outcome == "clicks":
            return self._of_clicks(values, np.zeros(len(values)))
        if self.outcome in ("rate", "percent"):
            whole = self._whole_rate(values)
            self.refuse(self.outcome, values > whole, "which is over 100%")
            return self._of_clicks(np.round(values * visitors / whole), 0.5 + step / 2 * visitors / whole)
        per_row = visitors if self.outcome == "mean" else np.ones(len(values))
        total, rounding = values * per_row, step / 2 * per_row
        self.refuse(self.outcome, (visitors == 0) & (total != 0), "but there were no impressions")
        mean, variance = total / np.maximum(visitors, 1), self._variance(visitors, total)
        if variance is not None:
            known = np.isfinite(variance) & (visitors > 1)
            # Rewards are 0 or 1 if their variance is mean·(1 − mean). The slack allows a denominator of n or n − 1.
            binary = mean * (1 - mean)
            slack = binary * (0.01 + 1 / np.maximum(visitors - 1, 1)) + rounding / np.maximum(visitors, 1)
            if (
                known.any()
                and 0 <= mean.min() <= mean.max() <= 1
                and (abs(variance - binary) <= slack)[known].all()
            ):
                return self._of_clicks(np.round(total), 0.5 + rounding)
            squares, hits = visitors * (variance + mean * mean), visitors if clicks is None else clicks
        elif clicks is not None:
            self.refuse(self.outcome, (clicks == 0) & (total != 0), "but there were no conversions")
            squares, hits = 2 * total * total / np.maximum(clicks, 1), clicks
            self.remarks.append(
                "The table does not show how the amounts vary, so their deviation is taken to equal their mean."
            )
        else:
            cause = (
                "which does not show how rewards vary. Give --column std=, variance=, squares= or clicks=NAME"
            )
            hint = f", or say that it is a rate with --column rate={self.name!r}" * bool(values.max() <= 1)
            self.refuse(self.outcome, visitors > 1, cause + (hint or ", or give one row for each visitor"))
            squares, hits = total * total, 1.0 * (total != 0)
        return RowOutcomes(self.rows, visitors, total, hits, squares, rounding, tuple(self.remarks))

    def _variance(self, visitors: Array, total: Array) -> Array | None:
        if "squares" not in self.values:
            return self.values["std"] ** 2 if "std" in self.values else self.values.get("variance")
        least = total * total / np.maximum(visitors, 1)
        self.refuse(
            "squares", self.values["squares"] < 0.999 * least, "which is too small for a sum of squares"
        )
        return np.maximum(self.values["squares"] - least, 0) / np.maximum(visitors, 1)  # type: ignore[no-any-return]

    def _whole_rate(self, values: Array) -> float:
        """The value that means a rate of 100%: 100 for a column of percentages, and 1 for fractions."""
        signed = holds_text(self.cells.columns[self.roles[self.outcome]], "%")[self.rows]
        if signed.any():
            self.refuse(self.outcome, ~signed & (values != 0), "but other rows have a percent sign")
        if signed.any() or self.outcome == "percent" or (says_percent(self.name) and values.max() > 1):
            return 100.0
        cause = (
            f"which is too large for a fraction. If it is a percentage, add --column percent={self.name!r}"
        )
        self.refuse("rate", values > 1, cause)
        return 1.0

    def _of_clicks(self, clicks: Array, rounding: Array) -> RowOutcomes:
        if np.median(rounding - np.sqrt(clicks + 1)) > 0:
            self.remarks.append(
                f"{self.name!r} is rounded by more than its sampling error, which blurs the gaps. Counts are better."
            )
        return RowOutcomes(
            self.rows, self.values["impressions"], clicks, clicks, clicks, rounding, tuple(self.remarks)
        )


def require_sums(outcomes: RowOutcomes, experiments: Array, name: str) -> None:
    """Refuse a column of amounts that was read as sums, but looks like means per visitor."""
    visitors, total, squares = outcomes.visitors, outcomes.total, outcomes.squares
    assert visitors is not None and squares is not None
    rows = (visitors > 1) & (total != 0)
    if not rows.any() or outcomes.hits is total:
        return
    visitors, total, squares, experiments = visitors[rows], total[rows], squares[rows], experiments[rows]
    # Chance alone would make a sum about as large as the root of its squares.
    too_small = np.mean(np.abs(total) < 0.1 * np.sqrt(squares)) > 0.8

    def within_experiments(values: Array) -> float:
        logs, sizes = np.log(np.abs(values)), np.maximum(np.bincount(experiments), 1)
        return float(
            np.var(logs - (np.bincount(experiments, logs, count_of(experiments)) / sizes)[experiments])
        )

    uneven = within_experiments(visitors) > 0.01
    if too_small or (uneven and 4 * within_experiments(total) < within_experiments(total / visitors)):
        cause = (
            "is too small for a sum with that deviation" if too_small else "does not grow with the visitors"
        )
        raise FormulasmithError(
            f"{name!r} {cause}. If it is a mean for each visitor, add --column mean={name!r}, "
            f"and if it is a sum, --column sum={name!r}."
        )
