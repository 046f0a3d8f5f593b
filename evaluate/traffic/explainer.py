"""What `inspect` and `report` show of a formula for traffic weights."""

import math
from collections.abc import Sequence

import numpy as np
lazy from matplotlib import colormaps
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Patch
lazy from matplotlib.ticker import MaxNLocator, PercentFormatter

from formulasmith.evaluate.core.capabilities import Explainer
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.policies import Policy, bare_name
from formulasmith.evaluate.traffic import layout
from formulasmith.evaluate.traffic.tracer import TrafficTracer
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
lazy from formulasmith.evaluate.core.drawing import Picture, plain
lazy from formulasmith.evaluate.traffic.problem import Traffic

_SAMPLES = 4


class TrafficExplainer(Explainer):
    landmarks = ("thompson",)
    usage = (
        "After each period, compute the formula for each variant, and share the traffic in proportion to exp(formula), "
        "above the minimum share. Regret is the number of conversions, or the amount, lost in one test."
    )
    map_quantiles = (0.0, 1.0)

    def __init__(self, task: Traffic) -> None:
        self.task = task

    def axes_for(self, formula: Formula) -> tuple[str, ...]:
        return "share" if "share" in formula.variables else "done", "z"

    def map_range(self, name: str, states: dict[str, Array]) -> tuple[float, float]:
        first = 1 / max(self.task.periods[1], 3)
        return {"z": (-3, 3), "share": (0.06, 0.9), "done": (first, 1 - first)}.get(
            name
        ) or super().map_range(name, states)

    def completed_map(self, grid: dict[str, Array]) -> dict[str, Array]:
        return grid | {"left": 1 - grid["done"]}

    def over_time(self, policies: Sequence[Policy], work: float) -> tuple[str, Array, Array]:
        longer = self.task.with_fields(length_factor=3 * self.task.length_factor)
        count = int(np.clip(work / (3 * sum(map(longer.cost, policies))), 16, 20_000))
        regrets = TrafficTracer(longer).curves(policies, Episodes(0, "test", 0, count)).regret
        return "period", np.arange(1, regrets.shape[1] + 1), regrets

    def figures(self, formula: Formula, baseline: Policy) -> dict[str, Figure]:
        # The samples run from a test with close variants to one with a clear winner.
        histories = TrafficTracer(self.task).histories(
            [Policy(formula), baseline], Episodes(0, "test", 0, 64)
        )
        tests = [(history, place) for history in histories for place in range(history.gaps.shape[1])]
        tests.sort(
            key=lambda test: -np.sort(test[0].gaps[:, test[1]])[-2] / abs(test[0].facts[0, test[1]] or 1)
        )
        figure = Picture(6)
        panels = figure.subplots(_SAMPLES, 2, sharey=True)
        best_colour, greys = "C0", colormaps["Greys"]
        for row, (history, place) in zip(panels, tests[8::16], strict=True):
            order = np.argsort(-history.gaps[:, place], kind="stable")
            periods = int(history.facts[layout.PERIODS, place])
            colours = [best_colour, *greys(np.linspace(0.65, 0.15, len(order) - 1))]
            for axes, shares in zip(row, history.shares[:, :periods, :, place], strict=True):
                steps = np.vstack([shares, shares[-1]])[:, order].T
                axes.stackplot(
                    np.arange(periods + 1), steps, colors=colours, step="post", edgecolor="w", lw=0.4
                )
                axes.set(xlim=(0, periods), ylim=(0, 1))
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            best, lead = float(history.facts[layout.BEST_MEAN, place]), -float(history.gaps[order[1], place])
            digits = int(np.clip(1.5 + math.log10(abs(best) / lead), 2, 7)) if best and lead else 3
            row[0].set_ylabel(f"true means\n{best:.{digits}g}, {best - lead:.{digits}g}", fontsize=9)
        for axes, last, title in zip(
            panels[0], panels[-1], ("the formula", bare_name(str(baseline))), strict=True
        ):
            axes.set_title(plain(title, 32), fontsize=9)
            last.set_xlabel("period")
        key = [
            Patch(color=best_colour, label="the variant with the best true mean"),
            Patch(color="0.6", label="the others"),
        ]
        figure.legend(handles=key, loc="outside lower center", ncols=2, frameon=False)
        return {"Shares in sample tests": figure}
