"""A formula's expression graph, in networkx and as a picture."""

import networkx as nx
from matplotlib.figure import Figure

from formulasmith.evaluate.core.drawing import Picture, layered_positions, plain
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.operators import Operator

_SIGNS = {"-": "−", "*": "×", "/": "÷", "square": "x²", "neg": "−x", "inv": "1/x"}


def expression_graph(formula: Formula) -> nx.DiGraph:
    """Return the formula as a graph whose nodes are indices in prefix order. A repeated subexpression is one node."""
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


def expression_figure(formula: Formula) -> Figure:
    graph = expression_graph(formula)
    places = layered_positions(graph, 0)
    width, depth = max(x for x, _ in places.values()), -min(y for _, y in places.values())
    spacing = max(0.6, 0.1 * max(len(label) for _, label in graph.nodes(data="label")))
    figure = Picture(min(0.5 * depth + 0.9, 40), min(max(spacing * (width + 1.4), 5), 40))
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
