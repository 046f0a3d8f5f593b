"""Choosing which rows of a summary to add up for each variant. Rows are added only if they count different visitors."""

from collections import Counter

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests import totals
from formulasmith.evaluate.past_tests.cells import Labels, count_of, grouped, listing, owner_of
from formulasmith.evaluate.past_tests.columns import kind_of
from formulasmith.evaluate.past_tests.running_totals import series_of
from formulasmith.evaluate.past_tests.summary import Summary

_RATES_OF_ONE_METRIC = 3
"""Rates that differ by a larger factor are more likely those of two metrics than of two segments."""
ADD_ANYWAY = "If the rows do count different visitors, --no-cumulative adds them up."


def rows_to_add(
    summary: Summary, cumulative: bool | None, named_running: bool, left_out: Counter[str]
) -> Summary:
    """The summary without totals, copies and earlier running totals. Raises if its rows may still overlap.

    `cumulative` is the user's word: True for running totals, False for rows that count different visitors, and None if
    they did not say. `named_running` is whether a column's name suggests running totals. `left_out` counts the dropped
    rows by cause.
    """
    summary = _without_totals(summary, left_out)
    if count_of(summary.keys) == len(summary.keys) or cumulative is False:
        return summary
    if not cumulative and (copies := totals.copies(summary)).any():
        if summary.time is None:
            raise FormulasmithError(
                f"{copies.sum():,} rows repeat earlier ones exactly. To count each once, add --cumulative. {ADD_ANYWAY}"
            )
        left_out["repeating an earlier row"] += int(copies.sum())
        summary = summary.without(copies)
    objections = [*filter(None, (_objection(summary, column) for column in summary.segments))]
    series = series_of(summary)
    if not cumulative and (series.look_cumulative or named_running):
        objections.append("the rows look like running totals. To use only the last of each, add --cumulative")
    if not cumulative and (date := totals.restated_date(summary)) is not None:
        objections.append(
            f"a variant has several rows for {date!r}, as when exports overlap. Keep only the latest"
        )
    if objections:
        raise FormulasmithError(f"{'. Also, '.join(objections)}. {ADD_ANYWAY}")
    if not cumulative:
        return summary
    if series.rising_share < 0.75:
        raise FormulasmithError(
            f"the counts fall at {1 - series.rising_share:.0%} of the steps from a row to the next, so they are not "
            "running totals. Leave out --cumulative, or choose one series with --where."
        )
    left_out["with an earlier running total"] += int(series.earlier_rows.sum())
    return summary.without(series.earlier_rows)


def _without_totals(summary: Summary, left_out: Counter[str]) -> Summary:
    """Drop the rows that are sums of others.

    This repeats because one total can hide another, as a row for all devices does within a row for all variants.
    """
    ways = [(column, summary.keys) for column in (*summary.segments, summary.time) if column]
    ways += [(summary.variants, summary.experiments.codes), (summary.experiments, summary.variants.codes)]
    for along, groups in ways:
        if (rows := totals.total_rows(summary, along, groups)).any():
            names = listing(along.only(rows).present, 2)
            left_out[f"where {along.column!r} is {names}, which is the sum of the others"] += int(rows.sum())
            return _without_totals(summary.without(rows), left_out)
    if (rows := totals.parts_of_a_whole(summary)).any():
        left_out["breaking down a larger row"] += int(rows.sum())
        return _without_totals(summary.without(rows), left_out)
    return summary


def several_metrics(column: Labels) -> str:
    return f"{column.column!r} holds several metrics ({listing(column.present)}). {_choose(column, column.present[0])}"


def _choose(column: Labels, value: str) -> str:
    return f"Choose one, as in --where {f'{column.column}={value}'!r}"


def _objection(summary: Summary, column: Labels) -> str:
    """Why rows that differ in this column may count the same visitors, or "" if they can be added."""
    kind, name, values = kind_of(column.column), column.column, column.present
    if kind == "metric" and summary.varies(column):
        return several_metrics(column)
    if not summary.varies(column, *([summary.time.codes] if summary.time else [])):
        return ""
    if (whole := totals.overlapping_total(summary, column)) is not None:
        return f"{name!r} has a value {whole!r} that overlaps the others ({listing(values)}). {_choose(column, whole)}"
    if part := totals.one_of_several_breakdowns(summary, column):
        options = " ".join(f"--where {f'{name}={value}'!r}" for value in part)
        return f"{name!r} divides the same visitors in several ways. Choose one, as in {options}"
    if kind == "segment":
        return ""
    cells = grouped(summary.keys, column.codes)
    visitors, keys = summary.sums(cells)[0], owner_of(cells, summary.keys)
    several = np.bincount(keys)[keys] > 1
    if np.mean((visitors == (np.bincount(keys, visitors) / np.bincount(keys))[keys])[several]) > 0.8:
        cause = f"each value of {name!r} ({listing(values)}) has the same visitors"
        return f"{cause}, as metrics do. {_choose(column, values[0])}"
    sums = summary.sums(column.codes)
    rates = np.abs(sums[2] / np.maximum(sums[0], 1))[sums[1] >= 30]
    if several.mean() > 0.8 and len(rates) > 1 and rates.max() > _RATES_OF_ONE_METRIC * rates.min():
        cause = f"the values of {name!r} ({listing(values)}) have very different rates"
        return f"{cause}, as metrics do. {_choose(column, values[0])}"
    return ""


def unnamed_experiments(summary: Summary) -> Labels | None:
    """A column without a role that could name the experiments, as several of its values have several variants."""
    for column in summary.segments:
        variants = np.bincount(owner_of(grouped(column.codes, summary.keys), column.codes))
        if kind_of(column.column) in ("", "experiment") and (variants > 1).sum() > 1:
            return column
    return None


def with_every_spread(summary: Summary) -> tuple[Summary, int]:
    """The summary with its missing variances filled in, and the number of rows that needed one.

    Such a row takes the mean variance of its experiment's other rows, or else the median of the whole table.
    """
    visitors, _, total, squares = summary.counts
    mean, missing = total / np.maximum(visitors, 1), np.isnan(squares)
    variance = np.where(missing, 0, squares / np.maximum(visitors, 1) - mean * mean)
    known, wanted = ~missing & (visitors > 1), missing & (visitors > 1)
    if wanted.any():
        if not known.any():
            raise FormulasmithError(
                "no row shows how its rewards vary. Fill in the column of std or variance."
            )
        # If all means are positive, the standard deviation is taken to be proportional to the mean.
        scale = mean * mean if (mean[known | wanted] > 0).all() else np.ones(len(mean))
        relative, codes = variance / np.where(known, scale, 1) * known, summary.experiments.codes
        others = np.bincount(codes, known)[codes]
        own = np.bincount(codes, relative)[codes] / np.maximum(others, 1)
        variance = np.where(wanted, scale * np.where(others, own, np.median(relative[known])), variance)
    counts = np.array([*summary.counts[:3], np.where(missing, visitors * (variance + mean * mean), squares)])
    return summary._replace(counts=counts), int(wanted.sum())
