"""How a formula evolved: its ancestors as a networkx graph, as a list of steps, and as a picture."""

import textwrap
from typing import NamedTuple

import networkx as nx
from matplotlib.figure import Figure

from formulasmith.api.runs import Run
from formulasmith.evaluate.core.drawing import Picture, plain
from formulasmith.formulas.formula import Formula, parse

_MOST_STEPS = 12
_FIRST_STEPS = 4
_LINE_LENGTH = 58
_MOVES = {
    "baseline": "one of the baselines",
    "enumerated": "found by enumerating small formulas",
    "random": "drawn at random",
    "given": "a formula that you gave",
    "crossover": "crossover with another formula",
    "subtree": "a subtree replaced",
    "node": "one node replaced",
    "insert": "an operator inserted",
    "delete": "a part removed",
    "graft": "a new term attached",
    "freeze": "a part replaced by a constant",
    "constants": "constants mutated",
    "unfold": "a variable written in other terms",
    "threshold": "a threshold added",
    "term": "a new term attached",
    "tuned": "constants tuned",
    "polished": "simplified",
}


class Step(NamedTuple):
    caption: str
    formula: Formula


def lineage_graph(run: Run) -> nx.DiGraph:
    """Return the ancestry of all the run's formulas as a graph.

    A node is a (generation, text) pair with the `move` that produced it. The run's formulas also have their `rank`.
    """
    graph = nx.DiGraph()
    for rank, chain in enumerate(run.report.lineages, 1):
        steps = [(generation, text) for generation, _, text in chain]
        graph.add_nodes_from((step, {"move": move}) for step, (_, move, _) in zip(steps, chain, strict=True))
        nx.add_path(graph, steps)
        graph.nodes[steps[-1]]["rank"] = rank
    return graph


def lineage_steps(run: Run, rank: int) -> list[Step]:
    """Return the steps from the first ancestor to the formula at `rank`, without the middle of a long lineage."""
    graph, chain = lineage_graph(run), run.report.lineages[rank - 1]
    path = [(generation, text) for generation, _, text in chain]
    branches = graph.copy()
    branches.remove_edges_from(nx.utils.pairwise(path))
    shown = [
        place
        for place in range(len(path))
        if place < _FIRST_STEPS or place >= len(path) - _MOST_STEPS + _FIRST_STEPS
    ]
    steps = []
    for previous, place in zip([-1, *shown], shown, strict=False):
        generation, move, text = chain[place]
        relatives = {path[place], *nx.descendants(branches, path[place])}
        ranks = sorted({graph.nodes[node].get("rank", rank) for node in relatives} - {rank})
        caption = f"Generation {generation}: {_MOVES.get(move, move)}"
        if skipped := place - previous - 1:
            caption += f", after {skipped} more step{'s' * (skipped > 1)}"
        if ranks:
            caption += f". It also leads to rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"
        steps.append(Step(f"{caption}.", parse(text, run.problem.variables)))
    return steps


def lineage_figure(run: Run, rank: int) -> Figure:
    lines: list[tuple[str, bool]] = []
    for caption, formula in lineage_steps(run, rank):
        lines += [(line, True) for line in textwrap.wrap(caption, _LINE_LENGTH)]
        lines += [
            (line, False)
            for line in textwrap.wrap(
                str(formula), _LINE_LENGTH, initial_indent="   ", subsequent_indent="   "
            )
        ]
    figure = Picture(0.22 * len(lines) + 0.2)
    axes = figure.subplots()
    for row, (line, is_caption) in enumerate(lines):
        axes.text(0, row, plain(line), color="0.4" if is_caption else "black", va="center")
    axes.set(ylim=(len(lines) - 0.5, -0.5))
    axes.axis("off")
    return figure
