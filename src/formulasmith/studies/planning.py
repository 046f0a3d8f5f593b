"""The look-ahead tree experiments of Ernst (2011): return against planning budget.

The original plots are lost, so there are no published figures to match.
"""

import tempfile
from collections.abc import Sequence

from formulasmith.api.discovery import discover
from formulasmith.api.scores import score, tune
from formulasmith.studies.comparison import Cell, Reproduction, Request
lazy from formulasmith.api import plots

_BASELINES = ("mindepth", "greedy1", "greedy2", "greedy-disc", "optimistic")
# Each problem has the budgets to score at, the budget to search at, and the initial states to score from.
_PROBLEMS = {
    "double-integrator": ((2, 3, 5, 10, 20, 50, 100), 5, ("grid",)),
    "hiv": ((2, 3, 5, 10, 20, 50, 100), 10, ("unhealthy", "acute")),
}
_LARGEST_TUNED_BUDGET = 20
_EFFORT = {"double-integrator": 4.0, "hiv": 20.0}
_LEAST_SECONDS = 15
"""The shortest search. With less time, `discover` could refuse the HIV problem as too slow."""


def figure(problems: Sequence[str], request: Request) -> Reproduction:
    """Score the baselines, a tuned linear score and a discovered formula at each budget, and plot them if asked."""
    cells, notes = [], ["No returns were published, so these figures stand alone."]
    for problem in problems:
        budgets, searched_at, starts = _PROBLEMS[problem]
        effort = _EFFORT[problem] if request.effort is None else request.effort
        rows = {budget: {name: name for name in _BASELINES} for budget in budgets}
        if effort:
            request.show(f"{problem}: searching for a formula")
            with tempfile.TemporaryDirectory() as folder:
                run = discover(
                    problem,
                    budget=searched_at,
                    time=max(4 * effort, _LEAST_SECONDS),
                    seed=request.seed,
                    workers=request.workers,
                    out=folder,
                    progress=False,
                )
            notes.append(f"{problem}: the formula, discovered at budget {searched_at}, is {run.best}")
            for budget in budgets:
                if budget <= _LARGEST_TUNED_BUDGET:
                    request.show(f"{problem}: tuning the linear score for budget {budget}")
                    tuned = tune(
                        problem,
                        "linear",
                        budget=budget,
                        effort=effort,
                        seed=request.seed,
                        workers=request.workers,
                        progress=False,
                    )
                    rows[budget]["linear, tuned for each budget"] = tuned[0].formula
                rows[budget]["discovered"] = str(run.best)
        for start in starts:
            for budget, policies in rows.items():
                board = score(
                    problem, *policies.values(), budget=budget, initial=start, workers=request.workers
                )
                cells += [
                    Cell(f"{problem}, {start}", row, f"B = {budget}", None, found.value, 0.0)
                    for row, found in zip(policies, board, strict=True)
                ]
    if request.out is None:
        return Reproduction(cells, [*notes, "Add --out planning.png for the figure."])
    panels: dict[str, dict[str, dict[float, float]]] = {}
    for cell in cells:
        panels.setdefault(cell.table, {}).setdefault(cell.row, {})[int(cell.column.removeprefix("B = "))] = (
            cell.value
        )
    plots.save(plots.against_budget(panels), request.out, request.force)
    return Reproduction(cells, [*notes, f"Wrote the figure to {request.out}."])
