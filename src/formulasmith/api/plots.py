"""Plots. They are matplotlib figures that belong to no window, so they work in any thread and on any server."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from formulasmith.api.files import output_file, require_picture
from formulasmith.evaluate.core.capabilities import Curves
from formulasmith.evaluate.core.drawing import plain, tidy

_MOST_POINTS = 1000


def save(figure: Figure, out: str | os.PathLike[str], overwrite: bool) -> None:
    require_picture(out, overwrite)
    with output_file(out, overwrite) as path:
        figure.savefig(path, dpi=150)


def against_budget(panels: Mapping[str, Mapping[str, Mapping[float, float]]]) -> Figure:
    """Each panel maps a policy to its return at each budget."""
    figure = Figure(figsize=(max(4.2 * len(panels), 7), 4.4), layout="constrained")
    for axes, (title, lines) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for label, points in lines.items():
            axes.plot(list(points), list(points.values()), marker="o", markersize=3, label=label)
        values = [value for points in lines.values() for value in points.values()]
        axes.set(
            title=title,
            xlabel="budget",
            ylabel="return",
            xscale="log",
            yscale="log" if max(values) > 100 * min(values) > 0 else "linear",
        )
        budgets = list(next(iter(lines.values())))
        axes.set_xticks(budgets, map(str, budgets))
        tidy(axes)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def over_time(curves: Curves, labels: Sequence[str], first: str = "regret", step: str = "pull") -> Figure:
    """`first` is "regret" or "reward"; the share of best-arm pulls goes below it."""
    figure = Figure(figsize=(7, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    horizon = curves.regret.shape[1]
    steps = np.unique(np.linspace(0, horizon - 1, _MOST_POINTS).astype(int))
    for row, label in enumerate(labels):
        top.plot(steps + 1, getattr(curves, first)[row, steps], label=plain(label), linewidth=1.2)
        bottom.plot(steps + 1, curves.best_arm[row, steps], linewidth=1.2)
    top.set_ylabel("regret so far" if first == "regret" else "expected reward")
    bottom.set(xlabel=step, ylabel="best arm chosen", ylim=(0, 1))
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(top, bottom)
    figure.legend(loc="outside upper center", ncols=1 if max(map(len, labels)) > 30 else 3, frameon=False)
    return figure
