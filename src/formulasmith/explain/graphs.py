"""A formula's expression graph and its lineage, as networkx graphs and as pictures."""

import textwrap

import networkx as nx
from matplotlib.figure import Figure

from formulasmith.api.runs import Run
from formulasmith.evaluate.core.drawing import layered_positions, plain
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import Operator
from formulasmith.formulas.parsing import parse

_MOST_STEPS = 14
_SIGNS = {"-": "−", "*": "×", "/": "÷", "square": "x²", "neg": "−x", "inv": "1/x"}


def expression_graph(formula: Formula) -> nx.DiGraph:
    """Nodes are places in prefix order. A repeated subexpression is one node with several parents."""
    graph, first_place = nx.DiGraph(), dict[Formula, int]()

    def add(place: int) -> int:
        part, head = formula.subtree(place), formula.nodes[place]
        if part in first_place and part.size > 1:
            return first_place[part]
        first_place[part] = place
        label = _SIGNS.get(head.name, head.name) if isinstance(head, Operator) else str(part)
        graph.add_node(
            place,
            label=label,
            kind=type(head).__name__
            if isinstance(head, float)
            else "operator"
            if part.size > 1
            else "variable",
        )
        child = place + 1
        for operand in part.operands:
            graph.add_edge(place, add(child))
            child += operand.size
        return place

    add(0)
    return graph


def lineage_graph(run: Run) -> nx.DiGraph:
    """Every listed formula's ancestors. Nodes are (generation, text), and an edge has its `move`."""
    graph = nx.DiGraph()
    for rank, chain in enumerate(run.report.lineages, 1):
        steps = [(generation, text) for generation, _, text in chain]
        graph.add_nodes_from((step, {"move": move}) for step, (_, move, _) in zip(steps, chain, strict=True))
        nx.add_path(graph, steps)
        graph.nodes[steps[-1]]["rank"] = rank
    return graph


def expression_figure(formula: Formula) -> Figure:
    graph = expression_graph(formula)
    places = layered_positions(graph, 0)
    width, depth = max(x for x, _ in places.values()), -min(y for _, y in places.values())
    spacing = max(0.6, 0.1 * max(len(label) for _, label in graph.nodes(data="label")))
    figure = Figure(
        figsize=(min(max(spacing * (width + 1.4), 5), 40), min(0.5 * depth + 0.9, 40)), layout="constrained"
    )
    axes = figure.subplots()
    for parent, child in graph.edges:
        axes.plot(*zip(places[parent], places[child], strict=True), color="0.6", linewidth=1, zorder=1)
    colours = {"operator": "#e8eef7", "variable": "#fde7c8", "float": "#e3f2e1"}
    for node, data in graph.nodes(data=True):
        box = {"boxstyle": "round,pad=0.35", "facecolor": colours[data["kind"]], "edgecolor": "0.6"}
        axes.text(*places[node], plain(data["label"]), ha="center", va="center", bbox=box)
    axes.set(xlim=(-0.7, width + 0.7), ylim=(-depth - 0.5, 0.5))
    axes.axis("off")
    return figure


def lineage_figure(run: Run, rank: int) -> Figure:
    """From the first ancestor down. Other ranks that branch off are named where they do."""
    graph, chain = lineage_graph(run), run.report.lineages[rank - 1]
    path = [(generation, text) for generation, _, text in chain]
    others = graph.copy()
    others.remove_edges_from(nx.utils.pairwise(path))
    shown = (
        range(len(path))
        if len(path) <= _MOST_STEPS
        else [*range(4), *range(len(path) - _MOST_STEPS + 4, len(path))]
    )
    figure = Figure(figsize=(7, 0.52 * len(shown) + 0.3), layout="constrained")
    axes = figure.subplots()
    axes.plot([0] * len(shown), range(len(shown)), marker="o", color="C0")
    for row, step in enumerate(shown):
        generation, move, text = chain[step]
        relatives = sorted(
            {
                graph.nodes[node].get("rank", rank)
                for node in {path[step], *nx.descendants(others, path[step])}
            }
            - {rank}
        )
        skipped = step - shown[row - 1] - 1 if row else 0
        caption = f"generation {generation}, {move}" + f", after {skipped} more steps" * bool(skipped)
        caption += f"; leads to rank {textwrap.shorten(', '.join(map(str, relatives)), 24)}" * bool(relatives)
        axes.text(0.03, row - 0.08, caption, fontsize=8, color="0.4", va="bottom")
        axes.text(
            0.03, row - 0.02, plain(str(parse(text, run.problem.variables)), 92), fontsize=8.5, va="top"
        )
    axes.set(xlim=(-0.02, 1), ylim=(len(shown) - 0.4, -0.6))
    axes.axis("off")
    return figure
