"""The pictures of a run and of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from formulasmith.api.runs import Run
from formulasmith.api.subjects import Subject
from formulasmith.evaluate import problems
from formulasmith.evaluate.core.drawing import Picture, plain, tidy
from formulasmith.evaluate.core.policies import Policy, bare_name
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.task import Task
from formulasmith.explain import graphs, lineage
from formulasmith.explain.behaviour import written_out
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.printing import rounded
from formulasmith.formulas.program import evaluate

_CURVE_WORK = 1.0
CAPTIONS = {
    "Score against size": "What each further node buys. Dashed lines are tuned baselines.",
    "Over time": (
        "The formula was chosen for episodes that end at the dotted line. Nothing promises that "
        "it does well in longer ones."
    ),
    "The formula as a map": (
        "Options in the brighter regions are preferred. Other variables are held at typical values."
    ),
    "Expression graph": "A part that occurs twice is drawn once.",
    "The search's progress": "The training episodes are renewed as the search goes on, so the line can also get worse.",
}


def front(run: Run) -> Figure:
    """Plot the Pareto front of test score against size, with the baselines and the best possible score."""
    task, figure = run.problem, Picture(4.2)
    axes, sign = figure.subplots(), task.objective.sign
    sizes, values = [found.size or 0 for found in run.formulas], [found.value for found in run.formulas]
    errors = [found.high - found.value for found in run.formulas]
    axes.errorbar(
        sizes,
        values,
        errors,
        marker="o",
        color="C0",
        linewidth=1.5,
        label="best of each size",
        zorder=3,
    )
    baselines = [
        *run.baselines[:3],
        *(found for found in run.baselines[3:] if found.formula in task.explainer.landmarks),
    ]
    for number, found in enumerate(baselines, 1):
        axes.axhline(
            found.value,
            color=f"C{number}",
            linestyle="--",
            linewidth=1.1,
            label=plain(bare_name(found.formula), 24),
        )
    bound = run.report.best_possible
    if bound is not None:
        axes.axhline(bound, color="black", linewidth=1, label="floor" if sign > 0 else "ceiling")
    # The axis range ignores the smallest formulas, which are often so bad that they would flatten the rest.
    losses = sign * np.array(
        [
            values[0],
            values[max(len(values) // 2, run.report.recommended_rank - 1)],
            *(found.value for found in baselines),
            *([bound] if bound is not None else []),
        ]
    )
    margin = 0.12 * np.ptp(losses) + errors[0] or 1
    axes.set_ylim(*sorted((sign * (losses.min() - margin), sign * (losses.max() + margin))))
    axes.set(xlabel="size in nodes", ylabel=f"{plain(task.objective.name)} on test episodes")
    axes.set_xlim(0, max(sizes) + 1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not (row := run.recommended_row).is_baseline and not task.why_no_winner:
        axes.plot(
            row.size or 0,
            row.value,
            "*",
            color="gold",
            mec="black",
            markersize=15,
            label="recommended",
            zorder=4,
        )
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def progress(run: Run) -> Figure:
    """Plot the training score of the best formula so far against the search's running time."""
    figure = Picture(3.6)
    axes, milestones = figure.subplots(), run.record.milestones
    seconds, values = (
        [m.seconds for m in milestones] + [run.record.seconds],
        [m.value for m in milestones] + [milestones[-1].value],
    )
    axes.step(
        np.maximum(seconds, 0.01),
        values,
        where="post",
        label="the best formula so far, on that time's training episodes",
    )
    axes.set(xlabel="seconds", ylabel=plain(run.problem.objective.name), xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    tidy(axes)
    figure.legend(loc="outside lower center", frameon=False)
    return figure


def _score_by_setting(
    task: Task, policies: Sequence[Policy], setting: str, trained: int, workers: int | None
) -> tuple[Array, Array]:
    """Return values of `setting` up to twice `trained`, and each policy's mean score at each of them."""
    steps = np.unique(np.ceil(trained * np.array([0.03, 0.08, 0.16, 0.3, 0.5, 0.75, 1, 1.5, 2])).astype(int))
    count = int(np.clip(_CURVE_WORK / (6 * sum(task.cost(policy, "double") for policy in policies)), 4, 2000))
    columns = []
    for step in steps.tolist():
        with Scorer(problems.problem(task, **{setting: step}), workers=workers) as scorer:
            losses = scorer.losses(policies, scorer.episodes(0, "test", count), "double").values
            columns.append(scorer.sign * losses.mean(axis=1))
    return steps, np.array(columns).T


def over_time(
    about: Subject, setting: str, trained: int, baselines: Sequence[Policy], workers: int | None
) -> Figure:
    """Plot the scores of the formula and two baselines over time, up to and past the `trained` horizon.

    A function search has no time, so its budget is on that axis instead.
    """
    task = about.task.parts[0]
    policies = [Policy(about.formula), *(task.policy(baseline) for baseline in baselines[:2])]
    if traced := task.explainer.over_time(policies, _CURVE_WORK):
        setting, steps, values = traced
    else:
        steps, values = _score_by_setting(task, policies, setting, trained, workers)
    figure = Picture(3.6)
    axes = figure.subplots()
    for number, (policy, row) in enumerate(zip(policies, values, strict=True)):
        axes.plot(
            steps,
            row,
            linewidth=1.2 if number else 2,
            label=plain(bare_name(str(policy)), 24) if number else "the formula",
        )
    axes.axvline(trained, color="0.4", linestyle=":", label=f"trained for {trained:,}")
    axes.set(
        xlabel=setting.replace("horizon", "step"),
        ylabel=plain(task.objective.name) + " so far" * (setting != "budget"),
    )
    if task.settings.get("after"):
        axes.set_title("Losses after the winner is shipped are left out.", fontsize=10)
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def index_map(about: Subject) -> Figure:
    """Draw a contour map of the formula's value over two variables, with the others held at typical values."""
    task, explainer = about.task.parts[0], about.task.explainer
    formula, states = written_out(about.formula, task), task.probes(256, 0).states
    across, up = explainer.axes_for(formula)

    def axis(name: str) -> tuple[Array, str]:
        low, high = explainer.map_range(name, states)
        wide = low > 0 and high > 20 * low
        return (np.geomspace if wide else np.linspace)(
            low, high if high > low else low + 1, 120
        ), "log" if wide else "linear"

    (x, x_scale), (y, y_scale) = axis(across), axis(up)
    grid = explainer.completed_map(explainer.held_on_map(states) | {across: x[None, :], up: y[:, None]})
    values = np.ma.masked_invalid(evaluate(formula, grid))
    figure = Picture(3.8)
    axes = figure.subplots()
    levels: Any = np.unique(np.quantile(values.compressed(), np.linspace(0, 1, 15))) if values.count() else []
    if len(levels) > 1:
        shades = np.ma.masked_array(np.interp(values.filled(0), levels, np.arange(len(levels))), values.mask)
        bar = figure.colorbar(
            axes.contourf(x, y, shades, np.arange(len(levels)), cmap="viridis"), label="the formula's value"
        )
        bar.set_ticks(list(range(0, len(levels), 2)), labels=[f"{level:.4g}" for level in levels[::2]])
    else:
        axes.text(0.5, 0.5, "It does not vary here.", ha="center", transform=axes.transAxes)
    fixed = ", ".join(
        f"{name} = {rounded(float(grid[name])):,g}" for name in formula.variables if not grid[name].ndim
    )
    axes.set(xlabel=across, ylabel=up, xscale=x_scale, yscale=y_scale)
    axes.set_title(plain(f"at {fixed}", 60) if fixed else "", fontsize=10)
    return figure


def all_figures(about: Subject, workers: int | None = None, with_lineage: bool = True) -> dict[str, Figure]:
    """The figures that apply to this formula, by their titles."""
    run, baselines, figures = about.run, about.tuned_baselines(workers), {}
    if run:
        figures["Score against size"] = front(run)
    if about.task.duration:
        figures["Against the budget" if about.task.duration[0] == "budget" else "Over time"] = over_time(
            about, *about.task.duration, baselines, workers
        )
    if len(about.task.explainer.axes_for(written_out(about.formula, about.task.parts[0]))) > 1:
        figures["The formula as a map"] = index_map(about)
    figures |= about.task.explainer.figures(about.formula, baselines[0])
    if about.formula.size > 1:
        figures["Expression graph"] = graphs.expression_figure(about.formula)
    if run and about.rank and with_lineage:
        figures["Lineage"] = lineage.lineage_figure(run, about.rank)
    if run and run.record.milestones:
        figures["The search's progress"] = progress(run)
    return figures
