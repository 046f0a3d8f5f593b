"""What a report shows of a look-ahead formula."""

import functools
from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from formulasmith.evaluate.core.capabilities import Explainer
from formulasmith.evaluate.core.drawing import Picture, layered_positions, plain
from formulasmith.evaluate.core.policies import Policy, bare_name
from formulasmith.evaluate.planning.export_best_first import BestFirstPlanner
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array

_LARGEST_DRAWN_TREE = 60


class TreeExplainer(Explainer):
    usage = "Compute the formula for each open node of the look-ahead tree, and expand the node with the largest value."
    map_quantiles = (0.1, 0.9)

    def __init__(self, task: LookAhead) -> None:
        self.task = task

    def figures(self, formula: Formula, baseline: Policy) -> dict[str, Figure]:
        return {"The tree that it grows": _trees(self.task, [Policy(formula), self.task.policy(baseline)])}


def _trees(task: LookAhead, policies: Sequence[Policy]) -> Figure:
    """The tree that each policy grows from one start, with the path to its best node."""
    budget = min(task.budget, max(_LARGEST_DRAWN_TREE // len(task.world.actions), 2))
    # Pick a start with a better reward than most, because all trees look alike where nothing pays.
    starts = task.draw_starts(np.random.default_rng(0), "train", np.arange(16))
    start = starts[np.argsort(task.step(starts, np.zeros(16))[1])[10]]
    names = (*task.world.state_names, *task.world.extras)

    def step(state: Array, action: int) -> tuple[Array, float, bool]:
        after, reward, done = task.step(state[None, : len(start)], np.array([action]))
        return after[0], reward[0], done[0]

    figure = Picture(3.4)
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
        kind = type("Planner", (BestFirstPlanner,), {**task.standalone(policy).settings, **settings})
        planner = kind(step, range(len(task.world.actions)), budget)
        nodes = planner.tree(start)
        graph = nx.DiGraph((node.parent, place) for place, node in enumerate(nodes) if place)
        places = {place: (x, -y) for place, (x, y) in layered_positions(graph, 0).items()}
        best = nx.shortest_path(graph, 0, planner.best(nodes))
        for parent, child in graph.edges:
            style = {"color": "C3", "linewidth": 2.2} if child in best else {"color": "0.6", "linewidth": 1}
            axes.plot(*zip(places[parent], places[child], strict=True), marker="o", markersize=3.5, **style)
        axes.set(xticks=[], ylabel="" if number else "depth")
        axes.set_title(plain(bare_name(str(policy)), 26) if number else "the formula", fontsize=10)
        axes.spines[:].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()
    figure.supxlabel(f"{budget} expansions. The path that it takes is red.", fontsize=9)
    return figure
