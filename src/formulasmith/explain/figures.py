"""The pictures of a run and of a formula."""

import functools
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from formulasmith.api.plots import plain, tidy
from formulasmith.api.rows import short_name
from formulasmith.api.runs import Run
from formulasmith.api.subjects import Subject
from formulasmith.evaluate import problems
from formulasmith.evaluate.bandit.task import MAX_HORIZON, BanditTask
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.monte_carlo import MonteCarlo
from formulasmith.evaluate.planning.standalone_best_first import BestFirstPlanner
from formulasmith.evaluate.policies import Policy
from formulasmith.evaluate.scorer import Scorer
from formulasmith.evaluate.task import Episodes, Task
from formulasmith.explain import graphs
from formulasmith.explain.behaviour import written_out
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import parse
from formulasmith.formulas.program import evaluate

_SIZE = (7, 4.2)
_CURVE_WORK = 1.0
_LARGEST_DRAWN_TREE = 60


def front(run: Run) -> Figure:
    """Score against size, with the baselines and the floor."""
    task, figure = run.problem, Figure(figsize=(7, 4.8), layout="constrained")
    axes, sign = figure.subplots(), 1 if run.problem.lower_is_better else -1
    sizes, values = [found.size or 0 for found in run.formulas], [found.value for found in run.formulas]
    errors = [found.high - found.value for found in run.formulas]
    axes.errorbar(
        sizes,
        values,
        errors,
        marker="o",
        color="C0",
        linewidth=1.5,
        label="best formula at each size",
        zorder=3,
    )
    rivals = [*run.baselines[:3], *(found for found in run.baselines[3:] if found.formula == "thompson")]
    for number, found in enumerate(rivals, 1):
        axes.axhline(
            found.value,
            color=f"C{number}",
            linestyle="--",
            linewidth=1.1,
            label=plain(short_name(found.formula), 36),
        )
    bound = run.report.best_possible
    if bound is not None:
        axes.axhline(bound, color="black", linewidth=1, label="floor" if sign > 0 else "ceiling")
    # The smallest formulas are often so bad that they would flatten all that matters.
    losses = sign * np.array(
        [
            values[0],
            values[len(values) // 2],
            *(found.value for found in rivals),
            *([bound] if bound is not None else []),
        ]
    )
    margin = 0.12 * np.ptp(losses) + errors[0] or 1
    axes.set_ylim(*sorted((sign * (losses.min() - margin), sign * (losses.max() + margin))))
    axes.set(xlabel="size in nodes", ylabel=f"{task.measure} on test episodes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def progress(run: Run) -> Figure:
    figure = Figure(figsize=_SIZE, layout="constrained")
    axes, milestones = figure.subplots(), run.record.milestones
    seconds, values = (
        [m.seconds for m in milestones] + [run.record.seconds],
        [m.value for m in milestones] + [milestones[-1].value],
    )
    axes.step(
        np.maximum(seconds, 0.01),
        values,
        where="post",
        label="best formula, on the training episodes of the time",
    )
    axes.set(xlabel="seconds", ylabel=run.problem.measure, xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    tidy(axes)
    figure.legend(loc="outside lower center", frameon=False)
    return figure


def _regret_by_pull(task: BanditTask, policies: Sequence[Policy]) -> tuple[Array, Array]:
    trained = task.horizon[1]
    longer = problems.problem(task, horizon=min(3 * trained, MAX_HORIZON), memory=task.memory_span)
    assert isinstance(longer, BanditTask)
    # As in an exported policy, `left` counts down to the training horizon and then stays at 1.
    clamped = {"left": parse(f"max({trained} - t, 1)")}
    played = [policy._replace(formula=policy.formula.substitute(clamped)) for policy in policies]
    count = int(np.clip(_CURVE_WORK / (3 * sum(map(longer.cost, played))), 16, 20_000))
    regrets = longer.traced(played, Episodes(0, "test", 0, count)).curves.regret
    steps = np.unique(np.linspace(1, regrets.shape[1], 500).astype(int))
    return steps, regrets[:, steps - 1]


def _score_by_setting(
    task: Task, policies: Sequence[Policy], setting: str, trained: int, workers: int | None
) -> tuple[Array, Array]:
    steps = np.unique(np.ceil(trained * np.array([0.03, 0.08, 0.16, 0.3, 0.5, 0.75, 1, 1.5, 2])).astype(int))
    count = int(np.clip(_CURVE_WORK / (6 * sum(map(task.cost_in_double, policies))), 4, 2000))
    columns = []
    for step in steps.tolist():
        with Scorer(problems.problem(task, **{setting: step}), workers=workers) as scorer:
            losses = scorer.losses(policies, scorer.episodes(0, "test", count), "double").values
            columns.append(scorer.sign * losses.mean(axis=1))
    return steps, np.array(columns).T


def over_time(
    about: Subject, setting: str, trained: int, rivals: Sequence[Policy], workers: int | None
) -> Figure:
    """Past the horizon, too. A function search has no time, so its budget takes that place."""
    task = about.task.parts[0]
    policies = [Policy(about.formula), *(task.policy(str(rival)) for rival in rivals[:2])]
    if isinstance(task, BanditTask):
        setting, (steps, values) = "pull", _regret_by_pull(task, policies)
    else:
        steps, values = _score_by_setting(task, policies, setting, trained, workers)
    figure = Figure(figsize=_SIZE, layout="constrained")
    axes = figure.subplots()
    for number, (policy, row) in enumerate(zip(policies, values, strict=True)):
        axes.plot(
            steps,
            row,
            linewidth=1.2 if number else 2,
            label=plain(short_name(str(policy)), 36) if number else "the formula",
        )
    axes.axvline(trained, color="0.4", linestyle=":", label="what it was trained for")
    axes.set(
        xlabel=setting.replace("horizon", "step"), ylabel=task.measure + " so far" * (setting != "budget")
    )
    tidy(axes)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def index_map(about: Subject) -> Figure:
    """Over `mean` and `n` where it has them, and otherwise over its first two variables."""
    task = about.task.parts[0]
    formula = written_out(about.formula, task)
    states = task.states(256, 0)
    preferred = ["n", "mean"] * isinstance(task, BanditTask | MonteCarlo)
    across, up = list(dict.fromkeys([*preferred, *formula.variables, *task.variables]))[:2]
    held = {
        name: np.array(np.quantile(values, 0.75 if preferred and name == "t" else 0.5, method="nearest"))
        for name, values in states.items()
    }
    if isinstance(task, BanditTask):
        held["left"] = np.array(max(np.median(states["t"] + states["left"]) - held["t"], 1))

    def axis(name: str) -> tuple[Array, str]:
        low, high = np.quantile(states[name], [0.1, 0.9] if isinstance(task, LookAhead) else [0.01, 0.99])
        high = min(high, held["t"]) if preferred and name == "n" and low < held["t"] else high
        wide = low > 0 and high > 20 * low
        return (np.geomspace if wide else np.linspace)(
            low, high if high > low else low + 1, 120
        ), "log" if wide else "linear"

    (x, x_scale), (y, y_scale) = axis(across), axis(up)
    grid = held | {across: x[None, :], up: y[:, None]}
    if getattr(task, "reward_family", "") == "bernoulli":
        grid["std"] = np.sqrt(np.maximum(y - y * y, 0))[:, None]
    values = np.ma.masked_invalid(evaluate(formula, grid))
    figure = Figure(figsize=(7, 4.6), layout="constrained")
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
        f"{name} = {float(grid[name]):.3g}" for name in formula.variables if not grid[name].ndim
    )
    axes.set(xlabel=across, ylabel=up, xscale=x_scale, yscale=y_scale)
    axes.set_title(plain(f"at {fixed}", 80) if fixed else "", fontsize=10)
    return figure


def trees(task: LookAhead, policies: Sequence[Policy]) -> Figure:
    """The tree that each policy grows from one start, with the path to its best node."""
    budget = min(task.budget, max(_LARGEST_DRAWN_TREE // len(task.world.actions), 2))
    # A start that pays better than most, because where nothing pays, all trees look alike.
    starts = task.draw_starts(np.random.default_rng(0), "train", np.arange(16))
    start = starts[np.argsort(task.step(starts, np.zeros(16))[1])[10]]
    names = (*task.world.state_names, *task.world.extras)

    def step(state: Array, action: int) -> tuple[Array, float, bool]:
        after, reward, done = task.step(state[None, : len(start)], np.array([action]))
        return after[0], reward[0], done[0]

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    for number, (axes, policy) in enumerate(
        zip(figure.subplots(1, len(policies), sharey=True), policies, strict=True)
    ):
        variables = policy.formula.variables
        value = functools.partial(
            lambda formula, names, *values: formula(**dict(zip(names, values, strict=True))),
            policy.formula,
            variables,
        )
        settings = {
            "formula": staticmethod(value),
            "variables": variables,
            "state_names": names,
            "state_types": (),
        }
        kind = type("Planner", (BestFirstPlanner,), {**task.standalone(policy.formula).settings, **settings})
        planner = kind(step, range(len(task.world.actions)), budget)
        nodes = planner.tree(start)
        graph = nx.DiGraph((node.parent, place) for place, node in enumerate(nodes) if place)
        places = {place: (x, -y) for place, (x, y) in graphs.layered_positions(graph, 0).items()}
        best = nx.shortest_path(graph, 0, planner.best(nodes))
        for parent, child in graph.edges:
            style = {"color": "C3", "linewidth": 2.2} if child in best else {"color": "0.6", "linewidth": 1}
            axes.plot(*zip(places[parent], places[child], strict=True), marker="o", markersize=3.5, **style)
        axes.set(xticks=[], ylabel="" if number else "depth")
        axes.set_title(plain(short_name(str(policy)), 34) if number else "the formula", fontsize=10)
        axes.spines[:].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()
    figure.supxlabel(f"{budget} expansions. The path that it takes is red.", fontsize=9)
    return figure


def all_figures(about: Subject, workers: int | None = None) -> dict[str, Figure]:
    """By title: those that apply to this formula."""
    run, rivals, figures = about.run, about.rivals(workers), {}
    if run:
        figures["Score against size"] = front(run)
    if about.task.duration:
        figures["Over time"] = over_time(about, *about.task.duration, rivals, workers)
    figures["The formula as a map"] = index_map(about)
    if isinstance(about.task, LookAhead):
        figures["The tree that it grows"] = trees(about.task, [Policy(about.formula), rivals[0]])
    figures["Expression graph"] = graphs.expression_figure(about.formula)
    if run and about.result:
        figures["Lineage"] = graphs.lineage_figure(run, run.formulas.index(about.result) + 1)
    if run and run.record.milestones:
        figures["The search's progress"] = progress(run)
    return figures
