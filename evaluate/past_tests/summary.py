"""A table whose rows each sum up many visitors."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from formulasmith.evaluate.past_tests.cells import Labels, count_of, grouped
from formulasmith.evaluate.past_tests.columns import kind_of
from formulasmith.evaluate.past_tests.numbers import read_number
from formulasmith.formulas.interpreter import Array

_MOST_NUMBERED_SEGMENTS = 12
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d\d?\D+20\d\d$|20\d\d\D\d\d?\D\d")


class Summary(NamedTuple):
    """The rows of a summary table. A variant may have several, for different dates or segments."""

    experiments: Labels
    variants: Labels
    keys: Array
    """Each row's variant, numbered across all experiments."""
    counts: Array
    """Each row's visitors, non-zero rewards, sum of rewards and sum of squared rewards, with shape (4, rows)."""
    rounding: Array
    """How far the table's rounding may have moved each sum."""
    time: Labels | None = None
    segments: tuple[Labels, ...] = ()
    """The other columns that could tell a variant's rows apart."""

    def described_by(self, others: Sequence[Labels]) -> Summary:
        """A copy whose `time` and `segments` are picked from `others`, the columns without a role."""
        dated = [column for column in others if self.varies(column) and is_time(column)]
        segments = (column for column in others if not is_time(column) and _is_segment(column))
        return self._replace(
            time=max(dated, key=lambda c: len(c.present), default=None), segments=tuple(segments)
        )

    def varies(self, column: Labels, *beside: Array) -> bool:
        """Whether `column` differs between rows of one variant that agree in the codes `beside`."""
        groups = grouped(self.keys, *beside)
        return count_of(grouped(groups, column.codes)) > count_of(groups)

    def without(self, rows: Array) -> Summary:
        return Summary(
            self.experiments.only(~rows),
            self.variants.only(~rows),
            grouped(self.keys[~rows]),
            self.counts[:, ~rows],
            self.rounding[~rows],
            self.time and self.time.only(~rows),
            tuple(column.only(~rows) for column in self.segments),
        )

    def merged(self) -> Summary:
        """A copy in which rows with the same variant, time and segments are added into one."""
        groups = grouped(self.keys, *(column.codes for column in (self.time, *self.segments) if column))
        later = np.ones(len(groups), bool)
        later[np.unique(groups, return_index=True)[1]] = False
        return self._replace(counts=self.sums(groups)[:, groups]).without(later)

    def sums(self, groups: Array) -> Array:
        return np.array([np.bincount(groups, values) for values in self.counts])


def is_time(column: Labels) -> bool:
    texts = [text for text in column.present[:20] if text]
    return kind_of(column.column) == "time" or sum(bool(_DATE.match(text)) for text in texts) > len(texts) / 2


def _is_segment(column: Labels) -> bool:
    """Whether a column could divide visitors into segments. Notes, row numbers and further measures do not."""
    values, kind = column.present, kind_of(column.column)
    if len(values) == 1 or kind == "visitors" or (kind != "segment" and 2 * len(values) > len(column.codes)):
        return False
    if kind:
        return True
    numbers = np.array([read_number(text.rstrip("%"), mark) for text in values[:50] if text for mark in ".,"])
    is_text = np.isnan(numbers).mean() > 0.5
    return bool(is_text or (len(values) <= _MOST_NUMBERED_SEGMENTS and (numbers % 1 == 0).all()))
