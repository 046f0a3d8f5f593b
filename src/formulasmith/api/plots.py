"""The plots of `curves`, `stress` and `reproduce`."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from formulasmith.api.files import output_file, require_picture
from formulasmith.evaluate.core.capabilities import Curves
from formulasmith.evaluate.core.drawing import Picture, plain, tidy
lazy from formulasmith.api.stress_results import Lead

_MOST_POINTS = 1000
_LONGEST_BAR = 1.0


def save(figure: Figure, out: str | os.PathLike[str], overwrite: bool) -> None:
    require_picture(out, overwrite)
    with output_file(out, overwrite) as path:
        figure.savefig(path, dpi=150)


def against_budget(panels: Mapping[str, Mapping[str, Mapping[float, float]]]) -> Figure:
    """Plot return against planning budget. `panels` is indexed by a panel's title, then by policy, then by budget."""
    figure = Picture(4.4, max(4.2 * len(panels), 7))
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
    """Plot the curve named `first` ("regret" or "reward") over time, and below it the share of best-arm pulls."""
    figure = Picture(6, 7)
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


def leads(found: Sequence[Lead]) -> Figure:
    """Plot the lead over the strongest baseline in each stress scenario. Names go above the bars to save width."""
    figure = Picture(0.46 * len(found) + 0.9)
    axes = figure.subplots()
    reach = min(max(max(abs(lead.share) + lead.half_width for lead in found), 0.02), _LONGEST_BAR)
    for row, lead in enumerate(found):
        colour = "0.65" if abs(lead.share) <= lead.half_width else "#2b6cb0" if lead.share > 0 else "#c53030"
        axes.barh(row + 0.2, lead.share, 0.32, xerr=lead.half_width or None, color=colour, ecolor="0.2")
        words: dict[str, Any] = {
            "transform": axes.get_yaxis_transform(),
            "va": "center",
            "bbox": {"fc": "white", "ec": "none", "pad": 1.5},
        }
        axes.text(
            0, row - 0.22, plain(textwrap.shorten(lead.scenario, 60, placeholder="…")), fontsize=10.5, **words
        )
        # The percentage is written on the side that the bar leaves free.
        side, against = int(lead.share < 0), plain(lead.baseline, 22)
        figures = f"{100 * lead.share + 0:+.{int(abs(lead.share) < 0.095)}f}% vs {against}".replace(
            "-", "−", side
        )
        axes.text(side, row + 0.2, figures, ha=("left", "right")[side], fontsize=9.5, color="0.3", **words)
    axes.axvline(0, color="0.2", linewidth=0.8)
    axes.set(xlim=(-1.05 * reach, 1.05 * reach), ylim=(len(found) - 0.45, -0.5), yticks=[])
    axes.set_xlabel("lead over the strongest baseline")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=6)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure
