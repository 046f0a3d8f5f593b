"""What all figures share."""

import networkx as nx
from matplotlib.axes import Axes


def plain(text: str, longest: int = 60) -> str:
    """Text that matplotlib does not take for mathematics."""
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def tidy(*panels: Axes) -> None:
    for axes in panels:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)


def layered_positions(graph: nx.DiGraph, root: int) -> dict[int, tuple[float, float]]:
    """Leaves side by side in reading order, and each parent above the middle of its children."""
    level = {node: depth for depth, nodes in enumerate(nx.topological_generations(graph)) for node in nodes}
    tree, across, leaves = nx.dfs_tree(graph, root), dict[int, float](), 0
    for node in nx.dfs_postorder_nodes(tree, root):
        below = [across[child] for child in tree[node]]
        across[node], leaves = (sum(below) / len(below), leaves) if below else (leaves, leaves + 1)
    return {node: (across[node], -level[node]) for node in graph}
