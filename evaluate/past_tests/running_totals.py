"""Running totals: telling them from each day's own counts, and finding the last."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dateutil import parser

from formulasmith.evaluate.past_tests.cells import Labels, count_of, grouped
from formulasmith.evaluate.past_tests.columns import kind_of
from formulasmith.evaluate.past_tests.summary import Summary
from formulasmith.formulas.interpreter import Array

_LONG_SERIES = 6


class Series(NamedTuple):
    """The rows of each variant and segment, in the order of time."""

    order: Array
    is_last: Array
    """Whether each row ends its series. This and the next two, which compare a row with the next, follow `order`."""
    never_falls: Array
    rises: Array

    @property
    def rising_share(self) -> float:
        steps = ~self.is_last
        return float(self.never_falls[steps].mean()) if steps.any() else 1.0

    @property
    def look_cumulative(self) -> bool:
        """Whether the rows look like running totals: few steps fall, or a fair share of long series always rise."""
        steps = ~self.is_last
        series = np.cumsum(self.is_last) - self.is_last
        lengths, rises = (
            np.bincount(series, steps),
            np.bincount(series, steps & self.rises & self.never_falls),
        )
        long = lengths >= _LONG_SERIES
        nearly_all = self.rising_share >= 0.9 and rises.sum() > 0.2 * steps.sum()
        return bool(nearly_all or (long.any() and (rises == lengths)[long].mean() >= 0.2))

    @property
    def earlier_rows(self) -> Array:
        earlier = np.zeros(len(self.order), bool)
        earlier[self.order] = ~self.is_last
        return earlier


def series_of(summary: Summary) -> Series:
    """The summary's rows as time series. If dates are ambiguous or absent, the order with fewest falls is used."""
    time, rows = summary.time, np.arange(len(summary.keys))
    if time is None:
        splitting = [
            column
            for column in summary.segments
            if kind_of(column.column) or count_of(grouped(summary.keys, column.codes)) < len(rows)
        ]
    else:
        splitting = [column for column in summary.segments if summary.varies(column, time.codes)]
    groups = grouped(summary.keys, *(column.codes for column in splitting))

    def in_order(times: Array) -> Series:
        order = np.lexsort((rows, times, groups))
        visitors, hits, total = np.diff(summary.counts[:3, order], append=0)
        # Rounded rates and amounts can seem to fall.
        hits_hold = (hits >= 0) | (summary.rounding[order] > 0)
        never_falls = (visitors >= 0) & hits_hold & ((visitors > 0) | (total >= 0))
        return Series(
            order, np.diff(groups[order], append=-1) != 0, never_falls, (visitors > 0) | (total > 0)
        )

    orders = _times(time) if time else []
    if time and not orders:
        # The dates cannot be read, but running totals would put them in order.
        days = grouped(summary.experiments.codes, time.codes)
        orders = [rows, -rows, (np.bincount(days, summary.counts[0]) / np.bincount(days))[days]]
    return max(map(in_order, orders or [rows, -rows]), key=lambda series: series.rising_share)


def _times(time: Labels) -> list[Array]:
    """Each row's rank in time, under each way of reading the dates."""

    def ranks(read: Callable[[str], Any]) -> list[Array]:
        with contextlib.suppress(ValueError, OverflowError, TypeError):
            codes = sorted(np.unique(time.codes).tolist(), key=lambda code: read(time.shown[code]))
            rank = np.zeros(len(time.shown), int)
            rank[codes] = range(len(codes))
            return [rank[time.codes]]
        return []

    def numbered(text: str) -> float:
        """The number of a period that is written as 3, 2.5, "week 3" or "W03"."""
        return float(re.sub(r"^(?:day|week|w|d|period)\s*", "", text.lower()).replace(",", "."))

    return (
        ranks(datetime.datetime.fromisoformat)
        or (not all(re.fullmatch(r"\d\d\.\d\d", text) for text in time.present) and ranks(numbered))
        or [
            *ranks(lambda text: parser.parse(text, ignoretz=True)),
            *ranks(lambda text: parser.parse(text, ignoretz=True, dayfirst=True)),
        ]
    )
