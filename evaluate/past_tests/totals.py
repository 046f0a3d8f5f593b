"""Finding rows that are totals or copies of others. They are recognised by their numbers, not by their labels."""

import re

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests.cells import Labels, count_of, grouped, label, owner_of
from formulasmith.evaluate.past_tests.summary import Summary
from formulasmith.formulas.interpreter import Array

_TOTAL_WORDS = re.compile(r"\b(all|totals?|overall|any|everyone|combined|sum)\b")
_NEARLY = 0.03
_NEARLY_FOR_NO_LABEL = 0.15
_MOST_SEGMENTS_TRIED = 14


def total_rows(summary: Summary, along: Labels, groups: Array) -> Array:
    """A mask of the rows whose label in `along` is the sum of the other labels in every group with two or more."""
    cells = grouped(groups, along.codes)
    group, code = owner_of(cells, groups), owner_of(cells, along.codes)
    own = summary.sums(cells)
    whole = summary.sums(groups)[:, group]
    gaps, slack = np.abs(whole - 2 * own), np.bincount(groups, summary.rounding)[group]
    several = np.bincount(group, own[0] > 0)[group] > 2

    def always(holds: Array) -> Array:
        tried, held = (np.bincount(code, flags, len(along.shown)) for flags in (several, several & holds))
        paid = np.bincount(code, several & (own[2] != 0), len(along.shown))
        return np.asarray((held == tried) & (paid > 0))

    is_total = always((gaps[0] == 0) & (gaps[2] <= slack + 1e-9 * np.abs(own[2])))
    if along is summary.time:
        # A date is no total, although the third of three steady running totals is the sum of the first two.
        is_total &= [not any(map(str.isdigit, text)) for text in along.shown]
    # A name alone never drops a row, but it is a reason to ask when the arithmetic is close.
    if along is summary.variants or along is summary.experiments:
        close = always((gaps[0] <= _NEARLY * own[0]) & (gaps[2] <= slack + _NEARLY * np.abs(own[2])))
        for name in _named_as_totals(along, close & ~is_total):
            raise FormulasmithError(
                f"{name!r} is nearly the sum of the other labels in {along.column!r}, but not quite. Leave it out with "
                f"--where {f'{along.column}!={name}'!r}, or rename it if it is no total."
            )
    return np.asarray(is_total[along.codes])


def _named_as_totals(along: Labels, wanted: Array) -> list[str]:
    names = (along.shown[code] for code in np.flatnonzero(wanted))
    return [name for name in names if _TOTAL_WORDS.search(label(name).replace("_", " "))]


def overlapping_total(summary: Summary, along: Labels) -> str | None:
    """The label of a segment that seems to be the whole although the others do not add up to it, or None.

    It has the most visitors, and either a name such as "all", or no name and about half of the column's sum.
    """
    visitors = np.bincount(along.codes, summary.counts[0], len(along.shown))
    largest = int(visitors.argmax())
    if not label(along.shown[largest]) and abs(visitors.sum() / visitors[largest] - 2) < _NEARLY_FOR_NO_LABEL:
        return ""
    return next(iter(_named_as_totals(along, visitors == visitors.max())), None)


def one_of_several_breakdowns(summary: Summary, along: Labels) -> list[str]:
    """Segments that add up to exactly a half, a third or a quarter of every variant's visitors and clicks.

    Such a subset shows that the column divides the same visitors in several ways. The list is empty if there is none.
    """
    codes = np.unique(along.codes)
    if not 4 <= len(codes) <= _MOST_SEGMENTS_TRIED or not summary.counts[1].any():
        return []
    # A randomly weighted sum serves as a checksum of a segment's counts. Rounded clicks are left out of it.
    weights = np.random.default_rng(0).integers(1, 1 << 20, (2, count_of(summary.keys)))[:, summary.keys]
    counts = (summary.counts[:2] * [[1], [not summary.rounding.any()]]).astype(np.int64)
    marks = np.array([(weights * counts)[:, along.codes == code].sum() for code in codes])
    subsets = np.arange(1 << len(codes))[:, None] >> np.arange(len(codes)) & 1
    fits = (subsets @ marks * np.arange(2, 5)[:, None] == marks.sum()).any(axis=0) & (subsets.sum(axis=1) > 1)
    if len(set(marks.tolist())) < len(marks) or not fits.any():
        return []
    return [along.shown[code] for code in codes[subsets[fits.argmax()] > 0]]


def restated_date(summary: Summary) -> str | None:
    """A date on which a variant has several rows, where it has one on most dates."""
    if summary.time is None:
        return None
    groups = grouped(summary.keys, summary.time.codes, *(column.codes for column in summary.segments))
    several = np.bincount(groups) > 1
    return summary.time.only(several[groups]).present[0] if 0 < several.mean() < 0.5 else None


def parts_of_a_whole(summary: Summary) -> Array:
    """A mask of the rows that break down a variant's largest row, once or in several ways.

    No row is marked unless this holds for every variant, on each date, that has three or more rows.
    """
    groups = summary.keys if summary.time is None else grouped(summary.keys, summary.time.codes)
    order = np.lexsort((summary.counts[0], groups))
    largest = order[np.cumsum(np.bincount(groups)) - 1]
    own, whole, rows = summary.counts[:, largest], summary.sums(groups), np.bincount(groups)
    times = np.round(whole[0] / np.maximum(own[0], 1))
    slack = times * np.bincount(groups, summary.rounding) + 1e-9 * np.abs(whole[2])
    adds_up = (
        (whole[0] == times * own[0])
        & (np.abs(whole[2] - times * own[2]) <= slack)
        & (times > 1)
        & (times < rows)
    )
    several = (rows > 2) & (own[0] > 0)
    parts = adds_up[groups] & bool(adds_up[several].all() and own[2, several].any())
    parts[largest] = False
    return parts  # type: ignore[no-any-return]


def copies(summary: Summary) -> Array:
    """A mask of the later copies of rows, where every row of an experiment for one date appears more than once."""
    dates = np.zeros_like(summary.keys) if summary.time is None else summary.time.codes
    numbers = (np.unique(values, return_inverse=True)[1] for values in summary.counts[[0, 2]])
    alike = grouped(summary.keys, dates, *(column.codes for column in summary.segments), *numbers)
    blocks, repeated = grouped(summary.experiments.codes, dates), np.bincount(alike)[alike] > 1
    # Small counts repeat by chance.
    is_copied = (np.bincount(blocks, ~repeated) == 0) & (np.bincount(blocks, summary.counts[1]) >= 10)
    later = np.ones(len(alike), bool)
    later[np.unique(alike, return_index=True)[1]] = False
    if summary.time is None and count_of(alike) > count_of(
        grouped(summary.keys, *(c.codes for c in summary.segments))
    ):
        return np.zeros_like(
            later
        )  # Other variants have rows that differ, so these are parts that happen to be equal.
    return later & is_copied[blocks]  # type: ignore[no-any-return]
