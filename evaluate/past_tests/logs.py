"""Reading past A/B tests from a CSV file: one row a variant, or one row a visitor."""

import csv
import itertools
import operator
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.past_tests.columns import HEADER_WITHIN, Header, find_header
from formulasmith.evaluate.past_tests.numbers import MARKS, read_numbers
from formulasmith.evaluate.past_tests.problem import Variant
from formulasmith.formulas.interpreter import Array

MAX_BYTES = 8 << 30
MAX_VARIANTS = 1_000_000
_MAX_LINE = 1 << 20
_ROWS_AT_ONCE = 500
"""Few enough that the rows are gone before the garbage collector takes them for long-lived."""
_TOTALS = ("total", "totals", "subtotal", "grand total", "sum")


class Log(NamedTuple):
    experiments: tuple[tuple[Variant, ...], ...]
    remarks: tuple[str, ...]


class _BadRow(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def read_log(
    path: Path,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Log:
    if decimal is not None:
        require_choice("decimal mark", decimal, MARKS)
    if path.stat().st_size > MAX_BYTES:
        raise FormulasmithError(f"{path} is over {MAX_BYTES >> 30} GB. Sum it to one row a variant first.")
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            header = find_header(
                [line for _ in range(HEADER_WITHIN) if (line := file.readline(_MAX_LINE))], columns or {}
            )
            try:
                return _Tally(header, [decimal] if decimal else MARKS).read(_rows(file, header))
            except _BadRow as bad:
                raise FormulasmithError(f"line {_line_of(file, header, bad.row)}: {bad.cause}") from None
    except UnicodeError:
        raise FormulasmithError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise FormulasmithError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except (FormulasmithError, csv.Error) as error:
        raise FormulasmithError(f"{path}: {error}") from None


def _rows(file: TextIO, header: Header) -> Iterator[list[str]]:
    file.seek(0)
    return csv.reader(
        itertools.islice(file, header.line, None), delimiter=header.delimiter, skipinitialspace=True
    )


def _line_of(file: TextIO, header: Header, row: int) -> int:
    reader = _rows(file, header)
    next(itertools.islice(reader, row, None))
    return header.line + int(reader.line_num)  # type: ignore[attr-defined]


def _label(text: str) -> str:
    """Spellings that a reader would take for one name: letter case, spacing, Unicode forms and a full stop."""
    return (
        " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split()).casefold().removesuffix(".")
    )


class _Tally:
    """Sums each variant's rows under each decimal mark that the file has not yet ruled out."""

    def __init__(self, header: Header, marks: Sequence[str]) -> None:
        self.header = header
        self.roles = [role for role in header.columns if role not in ("experiment", "variant")]
        self.labels = operator.itemgetter(
            *(header.columns.get(role, header.columns["variant"]) for role in ("experiment", "variant"))
        )
        self.numbers: dict[tuple[str, str], int] = {}  # the labels as spelt, to a variant's number or -1
        self.variants: dict[tuple[str, str], int] = {}
        self.sums = {mark: np.zeros((4, 64)) for mark in marks}
        self.first_difference: _BadRow | None = None
        self.rows_used = 0

    def read(self, reader: Iterator[list[str]]) -> Log:
        for start in itertools.count(0, _ROWS_AT_ONCE):
            rows = list(itertools.islice(reader, _ROWS_AT_ONCE))
            if not rows:
                break
            self.add(rows, start)
        if len(self.sums) > 1 and self.first_difference:
            raise self.first_difference
        return self.log(next(iter(self.sums.values())))

    def add(self, rows: list[list[str]], start: int) -> None:
        places: Sequence[int] = range(start, start + len(rows))
        try:
            variants = list(map(self.numbers.__getitem__, map(self.labels, rows)))
            regular = min(variants) >= 0 and set(map(len, rows)) == {len(self.header.names)}
        except (KeyError, IndexError):
            regular = False
        if not regular:
            numbered = [
                (self.variant_of(row, place), row, place) for row, place in zip(rows, places, strict=True)
            ]
            kept = [entry for entry in numbered if entry[0] >= 0]
            if not kept:
                return
            variants, rows, places = map(list, zip(*kept, strict=True))
        self.rows_used += len(rows)
        cells = {role: list(map(operator.itemgetter(self.header.columns[role]), rows)) for role in self.roles}
        readings: dict[str, Array] = {}
        failures = []
        plain = not any(mark in "".join(column) for column in cells.values() for mark in MARKS)
        for mark in self.sums:
            try:
                readings[mark] = (
                    readings[MARKS[0]] if plain and readings else self.row_sums(cells, mark, places)
                )
            except _BadRow as failure:
                failures.append(failure)
        if not readings:
            raise max(failures, key=lambda failure: failure.row)
        if len(readings) > 1 and not plain and not self.first_difference:
            for row in np.flatnonzero((readings["."] != readings[","]).any(axis=0))[:1]:
                shown = next(column[row] for column in cells.values() if set(column[row]) & set(MARKS))
                cause = (
                    f"{shown!r} could have a decimal mark or a thousands separator. "
                    "Say which mark is decimal, with --decimal . or --decimal ,"
                )
                self.first_difference = _BadRow(places[row], cause)
        self.sums = {mark: self.sums[mark] for mark in readings}
        where = np.array(variants)
        for mark, reading in readings.items():
            while self.sums[mark].shape[1] < len(self.variants):
                self.sums[mark] = np.hstack([self.sums[mark], np.zeros_like(self.sums[mark])])
            for sums, values in zip(self.sums[mark], reading, strict=True):
                np.add.at(sums, where, values)

    def variant_of(self, row: list[str], place: int) -> int:
        """-1 for a row that holds no variant: an empty one, a note, a total or the header again."""
        width, columns = len(self.header.names), self.header.columns
        filled = [cell.strip() for cell in row if cell.strip()]
        is_note = len(filled) == 1 and bool(row[0].strip()) and (filled[0][0] in "#`" or " " in filled[0])
        if not filled or is_note or filled == [name for name in self.header.names if name]:
            return -1
        if any(cell.strip() for cell in row[width:]) or len(row) <= max(columns.values()):
            raise _BadRow(
                place,
                (
                    f"it has {len(row)} cells and the header has {width}. "
                    f"Put quotes around a cell that holds {self.header.delimiter!r}."
                ),
            )
        spelt = self.labels(row)
        experiment, variant = map(_label, spelt)
        if variant in _TOTALS or (
            not variant and (filled[0].casefold() in _TOTALS or experiment.endswith(" total"))
        ):
            return -1
        if not (experiment and variant):
            raise _BadRow(
                place, f"the {'experiment' if variant else 'variant'} is empty. Fill it in on every row."
            )
        key = (experiment if "experiment" in columns else "", variant)
        self.numbers[spelt] = self.variants.setdefault(key, len(self.variants))
        if len(self.variants) > MAX_VARIANTS:
            raise _BadRow(place, f"there are over {MAX_VARIANTS:,} variants. Check which column names them.")
        return self.numbers[spelt]

    def row_sums(self, cells: dict[str, list[str]], mark: str, places: Sequence[int]) -> Array:
        """Each row as a `Variant`, with shape (4, rows)."""

        def refuse(bad: Array, role: str, cause: str) -> None:
            if bad.any():
                row, name = int(bad.argmax()), self.header.names[self.header.columns[role]]
                others = {other: column[row].strip() for other, column in cells.items()}
                raise _BadRow(
                    places[row], f"{name[:40]} is {cells[role][row][:40]!r}, {cause.format(**others)}."
                )

        values = {role: read_numbers(column, mark) for role, column in cells.items()}
        for role, column in values.items():
            refuse(~(np.abs(column) <= 1e15), role, "which is not a number. Correct it, or remove the row")
            if role != "reward":
                refuse(column < 0, role, "which is negative")
            if role in ("impressions", "clicks"):
                refuse(
                    column != column.round(),
                    role,
                    "which is not a whole number. It must be a count, not a rate",
                )
        visitors = values.get("impressions", np.ones(len(places)))
        clicks, reward = values.get("clicks"), values.get("reward")
        if clicks is not None:
            cause = "which is more than the {impressions} impressions. Check whether the columns are swapped"
            if "impressions" not in values:
                cause = (
                    "but with no column of impressions a row is one visitor. "
                    "Name it with --column impressions=NAME"
                )
            refuse(clicks > visitors, "clicks", cause)
        if reward is None:
            return np.array([visitors, clicks, clicks, clicks])
        refuse((visitors == 0) & (reward != 0), "reward", "but there were no impressions")
        if "impressions" not in values:
            return np.array([visitors, reward != 0, reward, reward * reward])
        if "std" in values:
            squares = visitors * values["std"] ** 2 + reward * reward / np.maximum(visitors, 1)
            return np.array([visitors, visitors if clicks is None else clicks, reward, squares])
        if clicks is not None:
            refuse((clicks == 0) & (reward != 0), "reward", "but there were no conversions")
            return np.array([visitors, clicks, reward, 2 * reward * reward / np.maximum(clicks, 1)])
        cause = (
            "a sum that does not show how rewards vary. "
            "Add a column of conversions or a std column, or give one row a visitor"
        )
        refuse(visitors > 1, "reward", cause)
        return np.array([visitors, reward != 0, reward, reward * reward])

    def log(self, sums: Array) -> Log:
        tests: dict[str, list[Variant]] = defaultdict(list)
        for (experiment, _), variant in zip(self.variants, sums.T.tolist(), strict=False):
            tests[experiment] += [tuple(variant)] if variant[0] else []
        usable = tuple(sorted(tuple(sorted(test)) for test in tests.values() if len(test) > 1))
        if not usable:
            raise FormulasmithError("no experiment has two or more variants with impressions.")
        columns = self.header.columns
        renamed = [
            f"{role} from {self.header.names[place][:40]!r}"
            for role, place in columns.items()
            if self.header.names[place].casefold() != role
        ]
        remarks = {
            f"Read {', '.join(renamed)}.": renamed,
            (
                f"Left out {len(tests) - len(usable):,} of the experiments, "
                "for having fewer than two variants with impressions."
            ): len(tests) > len(usable),
            "Rows of the same experiment and variant were added up.": "impressions" in columns
            and self.rows_used > len(self.variants),
            "The file does not show how the amounts vary, so their deviation is taken to equal their mean.": {
                "impressions",
                "clicks",
                "reward",
            }
            <= set(columns)
            and "std" not in columns,
        }
        return Log(usable, tuple(text for text, applies in remarks.items() if applies))
