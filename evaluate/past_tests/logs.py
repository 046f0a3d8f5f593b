"""Reading past A/B tests from a file or a DataFrame: summaries, or one row for each visitor."""

import contextlib
import csv
import gzip
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.past_tests import adding, visits
from formulasmith.evaluate.past_tests.cells import (
    MAX_LABELS,
    Labels,
    conditions,
    count_of,
    grouped,
    listing,
    owner_of,
    read_cells,
)
from formulasmith.evaluate.past_tests.columns import (
    chosen_roles,
    find_roles,
    kind_of,
    outcome_of,
    says_running,
)
from formulasmith.evaluate.past_tests.fitting import Variant
from formulasmith.evaluate.past_tests.numbers import MARKS
from formulasmith.evaluate.past_tests.outcomes import RowOutcomes, read_outcomes, require_sums
from formulasmith.evaluate.past_tests.reading import Reading
from formulasmith.evaluate.past_tests.roles import settle_roles
from formulasmith.evaluate.past_tests.sheets import BadRow, Sheet, open_file, open_frame
from formulasmith.evaluate.past_tests.summary import Summary
from formulasmith.formulas.interpreter import Array

_FIRST_ROWS = 5000
_ROLE_WORDS = {
    "impressions": "visitors",
    "alike": "how many visitors did that",
    "reward": "amounts",
    "sum": "amounts",
    "mean": "means",
    "rate": "rates",
    "percent": "percentages",
    "std": "deviations",
    "variance": "variances",
    "squares": "sums of squares",
    "clicks": "clicks",
}


class Log(NamedTuple):
    """The experiments that were read from a table, and remarks for the user on how it was read."""

    experiments: tuple[tuple[Variant, ...], ...]
    remarks: tuple[str, ...]


def read_log(source: Any, reading: Reading) -> Log:
    """Read past tests from `source`, which is a Path or a DataFrame."""
    chosen, name = chosen_roles(reading.columns), source if isinstance(source, Path) else "The DataFrame"
    not_text = (
        f"{name} is not {reading.encoding or 'UTF-8'} text. Name its encoding, "
        "as in --encoding cp1252 or --encoding utf-16."
    )
    try:
        if isinstance(source, Path):
            sheet = open_file(source, chosen, reading.encoding, reading.sheet)
        else:
            sheet = open_frame(source)
        try:
            return _LogReader(sheet, reading, chosen).log()
        except BadRow as bad:
            raise FormulasmithError(f"{sheet.place(bad.row)}: {bad.cause}") from None
    except UnicodeError:
        raise FormulasmithError(not_text) from None
    except FormulasmithError as error:
        raise FormulasmithError(f"{name}: {error}") from None
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = (
            "a quote opens a cell that never closes"
            if "straddl" in str(error)
            else str(error)[:200].rstrip(".")
        )
        raise FormulasmithError(not_text if "UTF8" in cause else f"Cannot read {name}: {cause}.") from None


class _LogReader:
    def __init__(self, sheet: Sheet, reading: Reading, chosen: Mapping[str, str]) -> None:
        self.sheet, self.reading, self.chosen = sheet, reading, chosen
        self.roles = find_roles(sheet.names, chosen)
        self.where = conditions(reading.where, sheet.names)
        self.left_out = Counter({"above the header": sheet.titles})
        self.remarks: list[str] = []

    def log(self) -> Log:
        sheet, roles = self.sheet, self.roles
        first = next((batch for batch in sheet.batches if len(batch[0])), None)
        if first is None:
            raise FormulasmithError("no experiment has two or more variants.")
        top = [column[:_FIRST_ROWS] for column in first]
        settle_roles(roles, sheet.names, top, self.chosen, self.reading)
        others = [place for place, name in enumerate(sheet.names) if name and place not in roles.values()]
        held = [place for place in others if self._may_tell_rows_apart(place, top[place])]
        cells = read_cells(
            sheet, itertools.chain([first], sheet.batches), roles, held, self.where, self.left_out
        )
        experiments = cells.take_labels(roles.get("experiment"))
        variants = cells.take_labels(roles["variant"])
        for spelling, taken_as in list((experiments.respelt | variants.respelt).items())[:1]:
            self.remarks.append(
                f"Labels that differ only in case or spacing are one, as {spelling[:40]!r} and {taken_as[:40]!r} are."
            )
        marks = [self.reading.decimal] if self.reading.decimal else MARKS
        outcomes = read_outcomes(cells, roles, experiments, variants, marks)
        self.left_out["with a total of others"] += len(cells.rows) - len(outcomes.total)
        self.remarks += outcomes.remarks
        experiments, variants, columns = experiments.only(outcomes.rows), variants.only(outcomes.rows), []
        for place in held:
            with contextlib.suppress(FormulasmithError):  # A column with too many labels names no segment.
                columns.append(cells.take_labels(place).only(outcomes.rows))
        keys = grouped(experiments.codes, variants.codes)
        require_between("the number of variants", count_of(keys), 2, MAX_LABELS)
        if outcomes.visitors is not None and (outcomes.visitors != 1).any():
            return self._of_summary(experiments, variants, keys, outcomes, columns)
        users, rows = None if cells.users is None else cells.users[outcomes.rows], cells.rows[outcomes.rows]
        del cells
        pa.default_memory_pool().release_unused()
        if not {"impressions", "alike"} & {*roles, *self.chosen}:
            rows = rows[: np.searchsorted(rows, len(top[0]))]
            described = [Labels.of(sheet.names[place], top[place].take(rows)) for place in others]
            visits.require_single_visitors(keys, outcomes.total, described, users is not None)
        return self._of_visits(experiments, keys, users, outcomes.total, columns)

    def _may_tell_rows_apart(self, place: int, top: Any) -> bool:
        """Whether to keep a column without a role, as it may distinguish rows. The rest are dropped to save memory."""
        kind = kind_of(self.sheet.names[place])
        if not self.roles.keys() & {"impressions", "alike"}:
            return kind in ("metric", "experiment") and 2 * len(top.unique()) <= len(top)
        return kind != "measure" and (
            len(top) < _FIRST_ROWS or kind == "time" or 2 * len(top.unique()) <= len(top)
        )

    def _of_visits(
        self, experiments: Labels, keys: Array, users: Array | None, rewards: Array, columns: list[Labels]
    ) -> Log:
        for column in columns:
            if count_of(grouped(keys, column.codes)) == count_of(keys):
                continue
            if kind_of(column.column) == "experiment":
                self._refuse_unnamed(column)
            # In a log of events, a user's rows without an outcome only show that they were there.
            clashes = users is None or len(column.only(rewards != 0).present) > 1
            if kind_of(column.column) == "metric" and clashes and self.reading.cumulative is not False:
                raise FormulasmithError(f"{adding.several_metrics(column)}. {adding.ADD_ANYWAY}")
        owners = owner_of(keys, experiments.codes)
        if users is not None and self.reading.cumulative is not False:
            names = {role: self.sheet.names[self.roles[role]] for role in ("user", outcome_of(self.roles))}
            keys, rewards, remarks = visits.by_user(
                experiments.codes,
                keys,
                users,
                rewards,
                names,
                bool(self.reading.cumulative),
                "user" in self.chosen,
            )
            self.remarks += remarks
        elif self.reading.cumulative:
            raise FormulasmithError(
                "its rows are single visitors, so they are not running totals. Leave out --cumulative."
            )
        return self._log(owners, visits.summed(keys, rewards))

    def _of_summary(
        self, experiments: Labels, variants: Labels, keys: Array, outcomes: RowOutcomes, columns: list[Labels]
    ) -> Log:
        counts = np.array([outcomes.visitors, outcomes.hits, outcomes.total, outcomes.squares])
        assert outcomes.rounding is not None
        summary = Summary(experiments, variants, keys, counts, outcomes.rounding).described_by(columns)
        summary = summary.merged() if "alike" in self.roles else summary
        if unnamed := adding.unnamed_experiments(summary):
            self._refuse_unnamed(unnamed)
        names = self.sheet.names
        named_running = any(says_running(names[place]) for place in self.roles.values())
        summary = adding.rows_to_add(summary, self.reading.cumulative, named_running, self.left_out)
        if self.roles.keys() >= {"reward", "impressions"}:
            require_sums(outcomes, experiments.codes, names[self.roles["reward"]])
        summary, unknown = adding.with_every_spread(summary)
        if unknown:
            self.remarks.append(
                f"{unknown:,} rows do not show how rewards vary, and take that from the others."
            )
        if count_of(summary.keys) < len(summary.keys):
            over = [c.column for c in (summary.time, *summary.segments) if c and summary.varies(c)]
            self.remarks.append(f"Added up each variant's rows{' over ' * bool(over)}{listing(over)}.")
        return self._log(owner_of(summary.keys, summary.experiments.codes), summary.sums(summary.keys))

    def _refuse_unnamed(self, column: Labels) -> None:
        if "experiment" not in self.roles and "experiment" not in self.chosen:
            raise FormulasmithError(
                f"no column is named as the experiment, but {column.column!r} could be it. Name it with "
                "--column experiment=NAME. If all rows are of one test, say so with an empty --column experiment="
            )

    def _log(self, experiments: Array, sums: Array) -> Log:
        tests: dict[int, list[Variant]] = defaultdict(list)
        for experiment, variant in zip(experiments.tolist(), sums.T.tolist(), strict=True):
            tests[experiment] += [tuple(variant)] if variant[0] else []
        usable = tuple(sorted(tuple(sorted(test)) for test in tests.values() if len(test) > 1))
        if not usable:
            raise FormulasmithError("no experiment has two or more variants with impressions.")
        read = [
            f"{_ROLE_WORDS.get(role, role + 's')} from {self.sheet.names[place][:40]!r}"
            for role, place in self.roles.items()
        ]
        layout = " Each row is one visitor." * (not self.roles.keys() & {"impressions", "alike", "user"})
        layout += " All rows are of one experiment." * ("experiment" not in self.roles)
        losses = [
            f"{count:,} row{'s' * (count > 1)} {cause}" for cause, count in self.left_out.items() if count
        ]
        if unvisited := int((sums[0] == 0).sum()):
            losses.append(f"{unvisited:,} of the variants, for having no visitors")
        if lone := len(tests) - len(usable):
            losses.append(f"{lone:,} of the experiments, for having fewer than two variants")
        left_out = [f"Left out {'; '.join(losses)}."] if losses else []
        return Log(usable, (f"Read {', '.join(read)}.{layout}", *self.remarks, *left_out))
